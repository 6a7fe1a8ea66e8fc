// Runs on the audio thread. Each tick of an 8 kHz clock captures one sample and plays one.

import { PHONE_SAMPLE_RATE, decodeMulaw, encodeMulaw } from "../common/mulaw.js";

const FRAME_BYTES = 160;
const STEP = PHONE_SAMPLE_RATE / sampleRate;

const interpolate = (from, to, fraction) => from + (to - from) * fraction;

class PhoneProcessor extends AudioWorkletProcessor {
  #queue = []; // Audio as bytes, and marks as their names.
  #position = 0; // The offset into the audio at the head of the queue.
  #phase = 0; // The fraction of the current tick that has elapsed.
  #previousInput = 0;
  #previousOutput = 0;
  #nextOutput = 0;
  #frame = new Uint8Array(FRAME_BYTES);
  #frameLength = 0;
  #peaks = { caller: 0, agent: 0 };

  constructor() {
    super();
    this.port.onmessage = ({ data }) => (data.clear ? this.#clear() : this.#queue.push(data.audio ?? data.mark));
  }

  process([[microphone]], [[speaker]]) {
    for (let index = 0; index < speaker.length; index++) {
      const input = microphone?.[index] ?? 0;
      this.#phase += STEP;
      if (this.#phase >= 1) {
        this.#phase -= 1;
        this.#previousOutput = this.#nextOutput;
        this.#nextOutput = this.#dequeueSample();
        this.#captureSample(interpolate(input, this.#previousInput, this.#phase / STEP));
      }
      this.#previousInput = input;
      speaker[index] = interpolate(this.#previousOutput, this.#nextOutput, this.#phase);
    }
    return true;
  }

  #dequeueSample() {
    while (this.#queue.length) {
      const head = this.#queue[0];
      if (typeof head === "string") this.port.postMessage({ mark: head });
      else if (this.#position < head.length) return decodeMulaw(head[this.#position++]);
      this.#queue.shift();
      this.#position = 0;
    }
    return 0;
  }

  #captureSample(sample) {
    this.#peaks.caller = Math.max(this.#peaks.caller, Math.abs(sample));
    this.#peaks.agent = Math.max(this.#peaks.agent, Math.abs(this.#nextOutput));
    this.#frame[this.#frameLength++] = encodeMulaw(sample);
    if (this.#frameLength < FRAME_BYTES) return;
    this.port.postMessage({ frame: this.#frame, peaks: this.#peaks, isPlaying: this.#queue.length > 0 });
    this.#frameLength = this.#peaks.caller = this.#peaks.agent = 0;
  }

  /** Twilio also returns the marks of cleared audio, indistinguishable from those of played audio. */
  #clear() {
    this.#queue = this.#queue.filter((item) => typeof item === "string");
    this.#position = 0;
  }
}

registerProcessor("phone", PhoneProcessor);
