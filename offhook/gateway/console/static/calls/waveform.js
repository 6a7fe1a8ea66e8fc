// Draws a recording's two channels, and marks each wait for a reply.

import { html, svg } from "../common/dom.js";
import { formatClock, formatDuration } from "../common/format.js";
import { PHONE_SAMPLE_RATE } from "../common/mulaw.js";

const HEADER_BYTES = 44;
const CHANNELS = ["caller", "agent"];
const BLOCK_BYTES = 2 * CHANNELS.length;
const COLUMN_COUNT = 800;
const SLICE_SAMPLES = 2 ** 20;

/** Returns the duration of a 16-bit stereo WAV file of `byteCount` bytes. */
export const getDurationMs = (byteCount) => (1000 * (byteCount - HEADER_BYTES)) / BLOCK_BYTES / PHONE_SAMPLE_RATE;

/** Returns an SVG of the WAV `blob`. It is read in slices, because an hour of audio is 115 MB. */
export async function renderWaveform(blob) {
  const sampleCount = (blob.size - HEADER_BYTES) / BLOCK_BYTES;
  const peaks = CHANNELS.map(() => new Uint16Array(COLUMN_COUNT));
  for (let start = 0; start < sampleCount; start += SLICE_SAMPLES) {
    const firstByte = HEADER_BYTES + start * BLOCK_BYTES;
    const samples = new Int16Array(await blob.slice(firstByte, firstByte + SLICE_SAMPLES * BLOCK_BYTES).arrayBuffer());
    for (let index = 0; index < samples.length; index++) {
      const channelPeaks = peaks[index & 1];
      const column = Math.floor(((start + (index >> 1)) * COLUMN_COUNT) / sampleCount);
      channelPeaks[column] = Math.max(channelPeaks[column], Math.abs(samples[index]));
    }
  }
  const plot = { viewBox: `0 0 ${COLUMN_COUNT} 4`, preserveAspectRatio: "none", "aria-hidden": true };
  return svg("svg", plot, peaks.map(renderChannel));
}

function renderChannel(peaks, channel) {
  const center = 1 + 2 * channel;
  // The square root keeps a quiet caller visible beside a loud agent.
  const heights = Array.from(peaks, (peak) => Math.max(0.02, 0.95 * Math.sqrt(peak / 32768)));
  const traceEdge = (sign) => heights.map((height, x) => `${x + 0.5},${(center + sign * height).toFixed(2)}`);
  return svg("polygon", { class: CHANNELS[channel], points: [...traceEdge(-1), ...traceEdge(1).reverse()].join(" ") });
}

/** Each of `waits` has `startMs` and `lengthMs`. CSS hides a label that does not fit in its marker. */
export function renderWaits(waits, durationMs) {
  const formatPercent = (ms) => `${(100 * ms) / durationMs}%`;
  return waits
    .filter(({ startMs }) => startMs < durationMs)
    .map(({ startMs, lengthMs }) =>
      html(
        "li",
        {
          style: `left: ${formatPercent(startMs)}; width: ${formatPercent(Math.min(lengthMs, durationMs - startMs))}`,
          "aria-label": `Wait of ${formatDuration(lengthMs)} at ${formatClock(startMs)}`,
        },
        html("span", {}, formatDuration(lengthMs)),
      ),
    );
}
