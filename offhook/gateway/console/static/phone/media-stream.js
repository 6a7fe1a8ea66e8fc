// A Twilio Media Stream between the audio device and the gateway.

import { PHONE_SAMPLE_RATE } from "../common/mulaw.js";
import { generateRandomId } from "../common/random.js";
import { ACCOUNT_SID, fromBase64, openSocket, toBase64 } from "./signed-requests.js";

const FRAME_MS = 20;

/** Runs a <Stream> until the gateway closes it or the caller hangs up. */
export async function runMediaStream(streamElement, call) {
  const socket = await openSocket(streamElement.getAttribute("url"));
  if (call.hangupSignal.aborted) return socket.close();
  const { device } = call;
  const streamSid = `MZ${generateRandomId()}`;
  const ids = { accountSid: ACCOUNT_SID, callSid: call.id };
  const listenerController = new AbortController();
  const addListener = (target, type, listener) =>
    target.addEventListener(type, listener, { signal: listenerController.signal });
  let sequence = 0;
  let chunk = 0;

  function sendEvent(event, body) {
    if (socket.readyState !== WebSocket.OPEN) return;
    socket.send(JSON.stringify({ event, sequenceNumber: String(++sequence), streamSid, [event]: body }));
  }

  addListener(socket, "open", () => {
    const parameters = [...streamElement.children].map((parameter) => [
      parameter.getAttribute("name"),
      parameter.getAttribute("value"),
    ]);
    socket.send(JSON.stringify({ event: "connected", protocol: "Call", version: "1.0.0" }));
    sendEvent("start", {
      ...ids,
      streamSid,
      tracks: ["inbound"],
      customParameters: Object.fromEntries(parameters),
      mediaFormat: { encoding: "audio/x-mulaw", sampleRate: PHONE_SAMPLE_RATE, channels: 1 },
    });
    addListener(device, "frame", ({ detail }) => {
      const timestamp = String(FRAME_MS * chunk);
      sendEvent("media", { track: "inbound", chunk: String(++chunk), timestamp, payload: toBase64(detail.frame) });
    });
    addListener(device, "mark", ({ detail }) => sendEvent("mark", { name: detail.mark }));
    addListener(device, "key", ({ detail }) => sendEvent("dtmf", { track: "inbound_track", digit: detail }));
    call.onStream(true);
  });
  addListener(socket, "message", ({ data }) => {
    const { event, media, mark } = JSON.parse(data);
    if (event === "media") device.enqueueAudio(fromBase64(media.payload));
    if (event === "mark") device.enqueueMark(mark.name);
    if (event === "clear") device.clear();
  });
  await new Promise((resolve) => {
    addListener(socket, "close", resolve);
    addListener(call.hangupSignal, "abort", () => {
      sendEvent("stop", ids);
      socket.close();
    });
  });
  listenerController.abort();
  device.clear();
  call.onStream(false);
  if (!sequence && !call.hangupSignal.aborted)
    call.showNotice("The audio stream did not open. A proxy must pass WebSockets.");
}
