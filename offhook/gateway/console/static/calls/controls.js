// The operator's controls on a call's page.

import { requestJson } from "../common/api.js";
import { populateVoiceOptions } from "../common/catalog.js";
import { $ } from "../common/dom.js";
import { runAction, handleSubmit } from "../common/forms.js";
import { isLive } from "./record.js";

const CONFIRMATION_MS = 8000;

let confirmationTimer;
let callPath; // The API path of the displayed call.

export async function bindControls(id, signal) {
  callPath = `calls/${id}`;
  showControls(null);
  for (const form of $("#call").querySelectorAll("form")) form.reset();
  // The other controls need no catalog.
  const catalog = await requestJson("GET", "voices", { signal }).catch(() => null);
  if (catalog) populateVoiceOptions($("#change-voice"), catalog);
  $("#change-voice").hidden = !($("#change-voice select").length > 2);
}

export function showControls(call) {
  const isConnected = call?.status === "in-progress";
  $("#live-buttons").hidden = !call || !isLive(call);
  $("#erase").hidden = !call || isLive(call);
  for (const id of ["#interrupt", "#say", "#call-controls"]) $(id).hidden = !isConnected;
}

/** `confirmation` is shown for a command that takes effect later. */
function sendOnSubmit(form, method, action, confirmation = "") {
  handleSubmit(form, async (body) => {
    $("#confirmation").textContent = "";
    await requestJson(method, callPath + action, { body });
    form.reset();
    $("#confirmation").textContent = confirmation;
    clearTimeout(confirmationTimer);
    confirmationTimer = setTimeout(() => ($("#confirmation").textContent = ""), CONFIRMATION_MS);
  });
}

function handleClick(button, action) {
  button.addEventListener("click", () => runAction(button, $("#command-error"), action));
}

sendOnSubmit($("#say"), "POST", "/say");
sendOnSubmit($("#transfer"), "POST", "/transfer", "The call will be transferred in a moment.");
sendOnSubmit($("#digits"), "POST", "/digits", "The keys will be pressed once the agent has finished speaking.");
sendOnSubmit($("#change-voice"), "PATCH", "", "The voice will change from the next sentence.");
handleClick($("#interrupt"), () => requestJson("POST", `${callPath}/interrupt`));
handleClick($("#hang-up"), () => requestJson("DELETE", callPath));
handleClick($("#erase"), async () => {
  if (!confirm("Erase this call’s record and transcript? This cannot be undone.")) return;
  await requestJson("DELETE", `${callPath}/record`);
  location.hash = "#/calls";
});
