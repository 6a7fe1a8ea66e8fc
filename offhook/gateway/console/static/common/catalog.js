// Populates form controls with the loaded model's voices and languages.

import { html, updateChildren } from "./dom.js";
import { PIPER_VOICES } from "./piper-voices.js";

/** Populates `voice` and `language` in `form` from GET /v1/voices. An empty value selects the default. */
export function populateVoiceOptions(form, { data, languages, model }) {
  const names = data.filter((voice) => voice.speakable).map((voice) => voice.name);
  const downloadable = isPiper(model) ? PIPER_VOICES.filter((name) => !names.includes(name)) : [];
  const group = html("optgroup", { label: "Loaded on first use", "data-key": "more" }, downloadable.map(renderOption));
  populateSelect(form.elements.voice, names.map(renderOption), downloadable.length > 0 && group);
  if (form.elements.language) populateSelect(form.elements.language, languages.map(renderOption));
}

export const isPiper = (model) => model.toLowerCase() === "piper";

const renderOption = (name) => html("option", { value: name, "data-key": `name ${name}` }, name);

function populateSelect(select, ...options) {
  updateChildren(select, html("option", { value: "" }, select.required ? "Choose one" : "Default"), options);
}
