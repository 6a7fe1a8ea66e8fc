// Plays a streamed response of the speech API.

import { sendRequest } from "../common/api.js";
import { PHONE_SAMPLE_RATE, decodeMulaw } from "../common/mulaw.js";
import { sleep } from "../common/poll.js";

const JITTER_MARGIN_S = 0.1;
const FORMATS = {
  pcm: { rate: 24000, width: 2, readSample: (view, index) => view.getInt16(2 * index, true) / 32768 },
  mulaw: { rate: PHONE_SAMPLE_RATE, width: 1, readSample: (view, index) => decodeMulaw(view.getUint8(index)) },
};

/** Resolves when playback ends. `onAudio` receives each chunk and its rate, and `onComplete` follows the last. */
export async function playSpeech(request, { signal, onRequest, onAudio, onComplete }) {
  const format = FORMATS[request.response_format];
  // Uses the audio's own rate, so that chunks join without clicks.
  const context = new AudioContext({ sampleRate: format.rate });
  let endsAt = 0;
  try {
    onRequest();
    const response = await sendRequest("POST", "v1/audio/speech", { body: request, signal });
    for await (const samples of readSamples(response, format)) {
      onAudio(samples, format.rate);
      const buffer = new AudioBuffer({ length: samples.length, sampleRate: format.rate });
      buffer.copyToChannel(samples, 0);
      const source = new AudioBufferSourceNode(context, { buffer });
      source.connect(context.destination);
      const startsAt = endsAt > context.currentTime ? endsAt : context.currentTime + JITTER_MARGIN_S;
      source.start(startsAt);
      endsAt = startsAt + buffer.duration;
    }
    onComplete();
    await sleep(1000 * (endsAt - context.currentTime + JITTER_MARGIN_S + (context.outputLatency ?? 0)), signal);
  } finally {
    context.close();
  }
}

async function* readSamples(response, { width, readSample }) {
  const reader = response.body.getReader();
  let bytes = new Uint8Array();
  for (;;) {
    const { value, done } = await reader.read().catch(() => Promise.reject(new Error("The speech was cut short.")));
    if (done) return;
    bytes = Uint8Array.from([...bytes, ...value]);
    const view = new DataView(bytes.buffer);
    const length = Math.floor(bytes.length / width);
    if (length) yield Float32Array.from({ length }, (_, index) => readSample(view, index));
    bytes = bytes.slice(length * width); // The network may split a sample.
  }
}
