// The recording player on a call's page. An audio element cannot send the API key, so the file is fetched as a blob.

import { sendRequest } from "../common/api.js";
import { $, html, updateChildren } from "../common/dom.js";
import { formatClock } from "../common/format.js";
import { createSignalRotator } from "../common/poll.js";
import { getWaits } from "./latency.js";
import { isLive } from "./record.js";
import { getDurationMs, renderWaits, renderWaveform } from "./waveform.js";

const MAX_AUTOMATIC_BYTES = 20e6; // About ten minutes. A longer recording is loaded on request.
const SEEK_STEPS_MS = { ArrowLeft: -5000, ArrowDown: -5000, ArrowRight: 5000, ArrowUp: 5000 };

const audio = $("#recording audio");
const slider = $("#recording input");
const rotateSignal = createSignalRotator();
let currentCall = null;
let viewSignal;
let durationMs = 0;

/** Loads the recording once the call has ended, and again if a later session extends it. */
export function showRecording(call, signal) {
  const hasChanged = call.id !== currentCall?.id || call.ended_at !== currentCall.ended_at;
  if (hasChanged) clearRecording();
  currentCall = call;
  viewSignal = signal;
  if (hasChanged && call.answered_at && !isLive(call)) loadRecording(MAX_AUTOMATIC_BYTES);
  if (durationMs) updateChildren($("#waits"), renderWaits(getWaits(call.turns), durationMs));
}

/** Stops playback and releases the audio. */
export function clearRecording() {
  rotateSignal();
  URL.revokeObjectURL(audio.src);
  audio.removeAttribute("src");
  audio.load();
  currentCall = null;
  durationMs = 0;
  $("#recording").hidden = $("#player").hidden = true;
  showPlaybackState();
}

/** Returns the `at_ms` that is being played, or null if there is no recording to play. */
export const getPositionMs = () => (durationMs ? 1000 * audio.currentTime : null);

export function playFrom(positionMs) {
  seekTo(positionMs);
  startPlayback();
}

async function loadRecording(maxBytes = Infinity) {
  const signal = rotateSignal(viewSignal);
  const call = currentCall;
  try {
    const response = await sendRequest("GET", `v1/calls/${call.id}/recording`, { signal });
    const byteCount = Number(response.headers.get("Content-Length"));
    if (byteCount > maxBytes) {
      rotateSignal();
      return showMessage(`The recording is ${Math.round(byteCount / 1e6)} MB.`, { buttonLabel: "Load recording" });
    }
    showMessage("Loading…");
    const blob = await response.blob();
    const waveform = await renderWaveform(blob);
    signal.throwIfAborted();
    showPlayer(blob, waveform);
  } catch (error) {
    if (signal.aborted || error.code === "recordings_disabled") return;
    if (error.status === 404) return showMessage(error.message, { buttonLabel: "Try again" });
    const cause = error instanceof TypeError ? "The download was interrupted." : error.message;
    showMessage(`The recording could not be loaded. ${cause}`, { buttonLabel: "Try again", isError: true });
  }
}

function showMessage(text, { buttonLabel, isError } = {}) {
  $("#recording").hidden = false;
  const message = text && html("span", { class: isError ? "error-text" : "hint" }, text);
  updateChildren($("#recording-message"), message, buttonLabel && html("button", {}, buttonLabel));
}

function showPlayer(blob, waveform) {
  durationMs = getDurationMs(blob.size);
  audio.src = URL.createObjectURL(blob);
  Object.assign($("#player a"), { href: audio.src, download: `${currentCall.id}.wav` });
  slider.max = durationMs;
  $("#channels").replaceChildren(waveform);
  showMessage("");
  showRecording(currentCall, viewSignal);
  $("#player").hidden = false;
  if (document.activeElement === document.body) $("#play").focus(); // The focused button was just removed.
  showPlaybackState();
  showPosition();
}

function showPosition() {
  const positionMs = getPositionMs();
  slider.value = positionMs;
  slider.ariaValueText = `${formatClock(positionMs)} of ${formatClock(durationMs)}`;
  $("#position").textContent = `${formatClock(positionMs)} / ${formatClock(durationMs)}`;
}

function showPlaybackState() {
  $("#play").textContent = audio.paused ? "Play" : "Pause";
}

function seekTo(positionMs) {
  audio.currentTime = Math.min(Math.max(0, positionMs), durationMs) / 1000;
  showPosition();
}

function startPlayback() {
  audio.playbackRate = Number($("#player select").value);
  audio.play().catch((error) => {
    if (error.name !== "AbortError") showMessage(`The recording cannot be played. ${error.message}`, { isError: true });
  });
}

const togglePlayback = () => (audio.paused ? startPlayback() : audio.pause());

audio.addEventListener("play", showPlaybackState);
audio.addEventListener("pause", showPlaybackState);
audio.addEventListener("timeupdate", showPosition);
slider.addEventListener("input", () => seekTo(slider.valueAsNumber));
slider.addEventListener("keydown", (event) => {
  if (event.key === " ") togglePlayback();
  else if (event.key in SEEK_STEPS_MS && !event.altKey) seekTo(getPositionMs() + SEEK_STEPS_MS[event.key]);
  else return;
  event.preventDefault();
});
$("#play").addEventListener("click", togglePlayback);
$("#player select").addEventListener("change", ({ target }) => (audio.playbackRate = Number(target.value)));
$("#recording-message").addEventListener("click", ({ target }) => target.matches("button") && loadRecording());
