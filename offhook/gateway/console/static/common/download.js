// Saves a response that needs the API key, which a plain link cannot send.

import { sendRequest } from "./api.js";
import { html } from "./dom.js";

const URL_LIFETIME_MS = 60_000;

export async function downloadFile(path, filename, options) {
  const response = await sendRequest("GET", `v1/${path}`, options);
  const file = await response.blob().catch((cause) => {
    throw new Error("The export was interrupted, so no file was saved.", { cause });
  });
  const url = URL.createObjectURL(file);
  html("a", { href: url, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(url), URL_LIFETIME_MS);
}
