// The preview form: synthesizes a text, and shows its normalized form and the timings.

import { requestJson } from "../common/api.js";
import { $, html, updateChildren } from "../common/dom.js";
import { formatDuration } from "../common/format.js";
import { handleSubmit, showFormError } from "../common/forms.js";
import { drawLevels } from "../common/levels.js";
import { createSignalRotator, sleep } from "../common/poll.js";
import { playSpeech } from "./player.js";

const DEBOUNCE_MS = 200;
const BAR_COUNT = 72;
const PEAK_S = 0.02;
const form = $("#preview");
const rotateTextSignal = createSignalRotator();
const rotateSpeechSignal = createSignalRotator();

export function stopSpeech() {
  rotateSpeechSignal();
  if (document.activeElement === $("#stop")) $(".primary", form).focus();
  $("#stop").disabled = true;
}

export async function showNormalizedText() {
  const signal = rotateTextSignal();
  await sleep(DEBOUNCE_MS, signal);
  const { input, voice, language } = form.elements;
  const body = { input: input.value, voice: voice.value || null, language: language.value || null };
  try {
    const { text } = await requestJson("POST", "reading", { body, signal });
    updateChildren($("#normalized-text"), text || html("em", {}, "Nothing would be said."));
  } catch (error) {
    if (!signal.aborted) updateChildren($("#normalized-text"), html("em", {}, error.message));
  }
}

async function playPreview(request) {
  const signal = rotateSpeechSignal();
  $("#stop").disabled = false;
  try {
    await playSpeech(request, { signal, ...createSpeechMeter() });
  } catch (error) {
    if (!signal.aborted) showFormError(form, error);
  }
  if (!signal.aborted) stopSpeech();
}

/** Times one request from this browser, including the network. */
function createSpeechMeter() {
  const peaks = [];
  let requestedAt;
  let seconds = 0;
  return {
    onRequest() {
      for (const figure of $("#voices").querySelectorAll(".figures dd")) updateChildren(figure, "–");
      drawWaveform(peaks);
      requestedAt = performance.now();
    },
    onAudio(samples, rate) {
      if (!seconds) updateChildren($("#first-audio"), formatDuration(performance.now() - requestedAt));
      samples.forEach((sample, index) => {
        const peakIndex = Math.floor((seconds + index / rate) / PEAK_S);
        peaks[peakIndex] = Math.max(peaks[peakIndex] ?? 0, Math.abs(sample));
      });
      seconds += samples.length / rate;
      drawWaveform(peaks);
    },
    onComplete() {
      updateChildren($("#all-audio"), formatDuration(performance.now() - requestedAt));
      updateChildren($("#audio-length"), formatDuration(1000 * seconds));
    },
  };
}

function drawWaveform(peaks) {
  const peaksPerBar = peaks.length / BAR_COUNT;
  const computeBar = (_, index) =>
    Math.max(0, ...peaks.slice(index * peaksPerBar, Math.ceil((index + 1) * peaksPerBar)));
  drawLevels($("#waveform"), Array.from({ length: BAR_COUNT }, computeBar));
}

// Not awaited, so that Listen can be pressed again while it plays.
handleSubmit(form, (fields) => void playPreview({ ...fields, speed: Number(fields.speed) }));
$("#stop").addEventListener("click", stopSpeech);
for (const name of ["input", "voice", "language"]) form.elements[name].addEventListener("input", showNormalizedText);
form.elements.speed.addEventListener("input", ({ target }) => updateChildren($("#speed"), `${target.value}×`));
drawWaveform([]);
