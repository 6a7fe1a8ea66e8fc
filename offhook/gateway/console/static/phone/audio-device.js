// Connects the microphone and the speaker to the audio worklet in worklet.js.

const CUTOFF_HZ = 3400;
const BUTTERWORTH_Q = [0.5098, 0.6013, 0.9, 2.5629]; // Eighth order, as four biquads.
const MICROPHONE_ERRORS = {
  NotAllowedError: "The browser may not use the microphone. Allow it beside the address bar, and call again.",
  NotFoundError: "No microphone was found. Connect one, and call again.",
  NotReadableError: "The microphone cannot be opened. Another program may be using it.",
};

/** Dispatches `frame` for each microphone frame, `mark` when playback reaches a mark, and `key` for DTMF. */
export class AudioDevice extends EventTarget {
  // Runs at the device's native rate, because not every browser resamples a microphone.
  #context = new AudioContext({ latencyHint: "interactive" });
  #workletNode;
  #track;

  /** Without a microphone, sends silence and calls `onMicrophoneError` with the cause. */
  async open(onMicrophoneError) {
    await this.#context.audioWorklet.addModule(new URL("worklet.js", import.meta.url));
    this.#workletNode = new AudioWorkletNode(this.#context, "phone", { channelCount: 1, channelCountMode: "explicit" });
    this.#workletNode.port.onmessage = ({ data }) =>
      this.dispatchEvent(new CustomEvent(data.frame ? "frame" : "mark", { detail: data }));
    this.#connectLowPass(this.#workletNode).connect(this.#context.destination);
    let microphone;
    try {
      microphone = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: true } });
    } catch (error) {
      return onMicrophoneError(MICROPHONE_ERRORS[error.name] ?? `The microphone cannot be opened: ${error.message}.`);
    }
    [this.#track] = microphone.getAudioTracks();
    if (this.#context.state === "closed") return this.#track.stop(); // Closed during the permission prompt.
    this.#track.addEventListener("ended", () => onMicrophoneError("The microphone was disconnected."));
    this.#connectLowPass(this.#context.createMediaStreamSource(microphone)).connect(this.#workletNode);
  }

  get hasMicrophone() {
    return Boolean(this.#track);
  }

  /** With no output device, Firefox never starts the context and reports no error. */
  get isSuspended() {
    return this.#context.state === "suspended";
  }

  set isMuted(isMuted) {
    this.#track.enabled = !isMuted;
  }

  sendDigit(digit) {
    this.dispatchEvent(new CustomEvent("key", { detail: digit }));
  }

  enqueueAudio(audio) {
    this.#workletNode.port.postMessage({ audio });
  }

  enqueueMark(markName) {
    this.#workletNode.port.postMessage({ mark: markName });
  }

  clear() {
    this.#workletNode.port.postMessage({ clear: true });
  }

  close() {
    this.#track?.stop();
    this.#context.close();
  }

  /** Connects an anti-aliasing filter for the telephone band to `source`, and returns its last node. */
  #connectLowPass(source) {
    const createFilter = (q) => new BiquadFilterNode(this.#context, { frequency: CUTOFF_HZ, Q: 20 * Math.log10(q) });
    return BUTTERWORTH_Q.reduce((last, q) => last.connect(createFilter(q)), source);
  }
}
