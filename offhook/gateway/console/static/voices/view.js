// The Voices view: the model's voices, and adding and deleting cloned ones.

import { requestJson } from "../common/api.js";
import { isPiper, populateVoiceOptions } from "../common/catalog.js";
import { $, html, updateChildren } from "../common/dom.js";
import { runAction, handleSubmit } from "../common/forms.js";
import { poll } from "../common/poll.js";
import { showNormalizedText, stopSpeech } from "./preview.js";

const RETRY_MS = 2000;
const CLONING_TIMEOUT_MS = 120_000;
const PIPER_NOTE = " This list has the voices in memory. The Voice menu offers more.";
const KINDS = { "built-in": "Built in", embedding: "Cloned", "in-context": "Cloned with a transcript" };

export function showVoices(signal) {
  signal.addEventListener("abort", stopSpeech);
  const loadOnce = async (options) => {
    showNormalizedText();
    await loadVoices(options);
    return false;
  };
  poll(loadOnce, { intervalMs: RETRY_MS, signal, errorElement: $("#voices-error") });
}

async function loadVoices(options) {
  const catalog = await requestJson("GET", "voices", options);
  const { data, model, can_clone, follows_instructions } = catalog;
  const cloning = can_clone
    ? "can clone a voice from a short recording."
    : "cannot clone voices. A Qwen3-TTS Base model can.";
  populateVoiceOptions($("#preview"), catalog);
  updateChildren(
    $("#voice-list"),
    data.length ? data.map(renderRow) : html("li", { class: "empty" }, "It has no voices yet."),
  );
  updateChildren($("#model-note"), html("code", {}, model), ` ${cloning}`, isPiper(model) && PIPER_NOTE);
  $("#open-clone").hidden = !can_clone;
  $("#instructions").hidden = !follows_instructions;
}

function renderRow({ name, kind, speakable, obstacle }) {
  const note = speakable ? KINDS[kind] : obstacle;
  return html(
    "li",
    { class: "voice-row", "data-key": name },
    html("span", {}, html("strong", {}, name), html("small", {}, note)),
    kind !== "built-in" && html("button", { class: "quiet", value: name, "aria-label": `Delete ${name}` }, "Delete"),
  );
}

async function deleteVoice(name) {
  await requestJson("DELETE", `voices/${encodeURIComponent(name)}`);
  await loadVoices();
}

$("#voice-list").addEventListener("click", ({ target }) => {
  if (!target.matches("button") || !confirm(`Delete the voice “${target.value}”? This cannot be undone.`)) return;
  runAction(target, $("#voices-error"), () => deleteVoice(target.value));
});

$("#open-clone").addEventListener("click", () => {
  $("#voices-error").textContent = "";
  $("#clone").showModal();
});
handleSubmit($("#clone form"), async (fields, cancelSignal) => {
  const body = new FormData();
  for (const name in fields) body.set(name, fields[name]);
  const voice = await requestJson("POST", "voices", { body, timeoutMs: CLONING_TIMEOUT_MS }).catch((error) => {
    if (error.code === "voice_exists") error.message = "name is in use. Choose another, or delete that voice first.";
    throw error;
  });
  // A request cannot be recalled, so a voice that was canceled in flight is deleted. Saving never replaces a voice.
  if (cancelSignal.aborted) return runAction($("#open-clone"), $("#voices-error"), () => deleteVoice(voice.name));
  $("#clone").close();
  await loadVoices();
  $("#preview").elements.voice.value = voice.name;
  showNormalizedText();
});
