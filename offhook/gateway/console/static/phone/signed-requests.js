// Twilio-style requests. They are signed with the API key, and sent only to this page's gateway.

import { UnreachableError } from "../common/api.js";
import { apiKey } from "../common/api-key.js";

export const ACCOUNT_SID = `AC${"0".repeat(32)}`;
const SIGNED_HOST = "offhook.invalid"; // A proxy may rewrite the real host.
const WEBHOOK_TIMEOUT_MS = 15_000;

export const toBase64 = (bytes) => btoa(String.fromCharCode(...bytes));
export const fromBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));

/** Posts `form` to `url`, and returns the verbs of the TwiML response. */
export async function postWebhook(url, form) {
  // A fragment such as #rc=2 sets the retry count, because a load balancer may select a failing node.
  for (let retries = Number(url.match(/#(?:.*&)?rc=([0-5])/)?.[1] ?? 0); ; retries--) {
    try {
      return await postSignedForm(getGatewayPath(url), form);
    } catch (error) {
      if (!(retries && error instanceof UnreachableError)) throw error;
    }
  }
}

async function postSignedForm(path, form) {
  const fields = Object.keys(form)
    .sort()
    .map((name) => name + form[name]);
  const signature = await computeSignature(`http://${SIGNED_HOST}${path}${fields.join("")}`);
  // Trusted Types forbids DOMParser on strings, whereas XMLHttpRequest parses the response itself.
  const request = new XMLHttpRequest();
  request.open("POST", `.${path}`);
  request.setRequestHeader("X-Twilio-Signature", signature);
  request.timeout = WEBHOOK_TIMEOUT_MS;
  request.send(new URLSearchParams(form));
  await new Promise((resolve) => request.addEventListener("loadend", resolve));
  if (request.status === 0 || request.status >= 502) throw new UnreachableError();
  if (request.status >= 400) throw new Error(`The gateway refused the call: ${request.responseText.slice(0, 300)}`);
  const twiml = request.responseText ? request.responseXML : null;
  return [...(twiml?.documentElement.children ?? [])];
}

/** A browser cannot set WebSocket headers, so the signature is sent as the subprotocol. */
export async function openSocket(url) {
  const path = getGatewayPath(url);
  const signature = await computeSignature(`ws://${SIGNED_HOST}${path}`);
  const token = signature.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return new WebSocket(new URL(`.${path}`, location).href.replace(/^http/, "ws"), `signature.${token}`);
}

/** TwiML contains the gateway's public URL, which may differ from the URL that this browser uses. */
function getGatewayPath(url) {
  const { pathname, search } = new URL(url, location);
  const start = pathname.lastIndexOf("/twilio/");
  if (start < 0) throw new Error("The call was sent on to another server, where this phone does not follow.");
  return pathname.slice(start) + search;
}

async function computeSignature(text) {
  const key = await crypto.subtle.importKey("raw", apiKey.getBytes(), { name: "HMAC", hash: "SHA-1" }, false, ["sign"]);
  return toBase64(new Uint8Array(await crypto.subtle.sign("HMAC", key, new TextEncoder().encode(text))));
}
