// The Phone view. Its call continues while other views are shown.

import { $, html, updateChildren } from "../common/dom.js";
import { generateRandomId } from "../common/random.js";
import { pollCaptions } from "./captions.js";
import { resetLevels, showCallState, startDisplay } from "./display.js";
import { AudioDevice } from "./audio-device.js";
import { runCall } from "./twiml.js";

const KEYS = [..."123456789*0#"];
const MAX_NOTICES = 3;
const REDIAL_DELAY_MS = 500;
const AUDIO_START_TIMEOUT_MS = 5000;
const INSECURE_CONTEXT_MESSAGE =
  "A browser allows calls only over HTTPS or from localhost. Open the console at such an address.";
const NO_OUTPUT_MESSAGE = "The browser cannot play sound. Connect a speaker or headphones, and call again.";

let endedAt = -Infinity;
let activeCall = null; // The audio device, and the controller that ends the call.

export const hangUp = () => activeCall?.controller.abort();

export function showPhone(signal) {
  $("#captions").scrollTop = $("#captions").scrollHeight; // A hidden element cannot scroll.
  const handleKeyDown = ({ key, repeat, ctrlKey, metaKey }) =>
    KEYS.includes(key) && !(repeat || ctrlKey || metaKey) && pressKey(key);
  addEventListener("keydown", handleKeyDown, { signal });
}

async function placeCall() {
  updateChildren($("#phone-notices"));
  if (!isSecureContext) return showNotice(INSECURE_CONTEXT_MESSAGE, "error");
  const { device, controller } = (activeCall = { device: new AudioDevice(), controller: new AbortController() });
  controller.signal.addEventListener("abort", () => endCall(device));
  showCallActive(true);
  updateChildren($("#phone-clock"), "0:00");
  try {
    showCallState("Waiting for the microphone…");
    await device.open((message) => showNotice(`${message} You can still listen, and use the keypad.`));
    if (!controller.signal.aborted) await connectCall(device, controller.signal);
  } catch (error) {
    if (!controller.signal.aborted) showFailure(error.message);
  }
  controller.abort();
}

async function connectCall(device, hangupSignal) {
  const id = `CA${generateRandomId()}`;
  const updateDisplay = startDisplay();
  let isStreaming = false;

  function onFrame({ detail }) {
    updateDisplay(detail);
    if (isStreaming) showCallState(detail.isPlaying ? "The agent is speaking" : "The agent is listening");
  }

  function onStream(isOpen) {
    if (hangupSignal.aborted) return;
    isStreaming = isOpen;
    setEnabled($("#keypad"), isOpen);
    if (!isOpen) showCallState("Holding…");
  }

  showCallState("Calling…");
  setEnabled($("#mute"), device.hasMicrophone);
  device.addEventListener("frame", onFrame, { signal: hangupSignal });
  setTimeout(
    () => !hangupSignal.aborted && device.isSuspended && showNotice(NO_OUTPUT_MESSAGE, "error"),
    AUDIO_START_TIMEOUT_MS,
  );
  await runCall({
    id,
    device,
    hangupSignal,
    showNotice,
    onStream,
    onAnswer: () => pollCaptions(id, hangupSignal, showFailure),
  });
}

function endCall(device) {
  activeCall = null;
  endedAt = performance.now();
  device.close();
  resetLevels();
  showCallActive(false);
  showCallState("Call ended");
}

function showCallActive(isActive) {
  $("#call-button").className = isActive ? "danger" : "primary";
  $("#call-button span").textContent = isActive ? "Hang up" : "Call";
  $("#on-call").hidden = !isActive;
  $("#mute").ariaPressed = "false";
  setEnabled($("#mute"), false);
  setEnabled($("#keypad"), false);
}

/** Moves the focus out of `control` before disabling it, so that keyboard navigation continues. */
function setEnabled(control, isEnabled) {
  if (!isEnabled && control.contains(document.activeElement)) $("#call-button").focus();
  control.disabled = !isEnabled;
}

const showFailure = (cause) => showNotice(`The call failed. ${cause}`, "error");

function showNotice(text, kind = "") {
  const notices = $("#phone-notices");
  if (notices.lastChild?.textContent === text) return;
  notices.append(html("p", { class: `notice ${kind}` }, text));
  if (notices.children.length > MAX_NOTICES) notices.firstChild.remove();
}

function pressKey(key) {
  if ($("#keypad").disabled) return;
  activeCall.device.sendDigit(key);
  $("#keypad").children[KEYS.indexOf(key)].animate({ opacity: [0.3, 1] }, 300);
}

updateChildren(
  $("#keypad"),
  KEYS.map((key) => html("button", { value: key }, key)),
);
$("#keypad").addEventListener("click", ({ target }) => target.value && pressKey(target.value));
$("#call-button").addEventListener("click", ({ detail: clickCount }) => {
  // One button both calls and hangs up, so a click that was meant for its previous label must do nothing.
  if (clickCount > 1) return;
  if (activeCall) hangUp();
  else if (performance.now() - endedAt > REDIAL_DELAY_MS) placeCall();
});
$("#call-button").addEventListener(
  "keydown",
  (event) => event.repeat && event.key === "Enter" && event.preventDefault(),
);
$("#mute").addEventListener("click", ({ target }) => {
  const isMuted = target.ariaPressed === "false";
  activeCall.device.isMuted = isMuted;
  target.ariaPressed = String(isMuted);
});
addEventListener("pagehide", hangUp);
resetLevels();
