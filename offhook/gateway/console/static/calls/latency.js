// The latency breakdown of each reply.

import { html } from "../common/dom.js";
import { formatDuration } from "../common/format.js";

const PARTS = {
  end_of_speech: "End of speech",
  transcription: "Transcription",
  agent: "Agent",
  synthesis: "Synthesis",
};
const MIN_SCALE_MS = 1500; // Keeps the bars of a low-latency call short.

const sumParts = (parts) => Object.keys(PARTS).reduce((sum, part) => sum + parts[part], 0);
const renderSwatch = (part, ...text) => html("span", { class: `swatch ${part}` }, text);

/** Returns null for a reply that never played. A reply with no preceding caller turn has only `synthesis`. */
function getParts(turn) {
  if (typeof turn.first_audio_ms !== "number") return null;
  return turn.delay_ms ?? { end_of_speech: 0, transcription: 0, agent: 0, synthesis: turn.first_audio_ms };
}

/** Returns each silence from the caller's last sound to the first audio of the reply. */
export function getWaits(turns) {
  return turns
    .filter((turn) => turn.delay_ms && getParts(turn))
    .map(({ at_ms, first_audio_ms, delay_ms }) => {
      const lengthMs = sumParts(delay_ms);
      return { startMs: at_ms + first_audio_ms - lengthMs, lengthMs };
    });
}

/** Returns a function that renders a turn's bar. All bars of a call share one scale. */
export function createLatencyRenderer(turns) {
  const scaleMs = Math.max(MIN_SCALE_MS, ...turns.map(getParts).filter(Boolean).map(sumParts));
  return (turn) => {
    const parts = getParts(turn);
    if (!parts) return null;
    const visibleParts = turn.delay_ms ? Object.keys(PARTS) : ["synthesis"];
    const renderSegment = (part) => html("span", { class: part, style: `width: ${(100 * parts[part]) / scaleMs}%` });
    return html(
      "div",
      { class: "delay" },
      html(
        "div",
        { class: "bar", "aria-hidden": true },
        visibleParts.filter((part) => parts[part] > 0).map(renderSegment),
      ),
      html("strong", {}, formatDuration(sumParts(parts))),
      html(
        "div",
        { class: "legend" },
        visibleParts.map((part) => renderSwatch(part, `${PARTS[part]} ${formatDuration(parts[part])}`)),
      ),
    );
  };
}

/** Describes the slowest reply and its largest latency component. */
export function renderLatencySummary(turns) {
  const answers = turns
    .filter((turn) => turn.delay_ms)
    .map(getParts)
    .filter(Boolean);
  if (!answers.length) return null;
  const slowest = answers.reduce((worst, parts) => (sumParts(parts) > sumParts(worst) ? parts : worst));
  const largestPart = Object.keys(PARTS).reduce((worst, part) => (slowest[part] > slowest[worst] ? part : worst));
  return [
    answers.length > 1 ? "The slowest answer took " : "The answer took ",
    html("strong", {}, formatDuration(sumParts(slowest))),
    ". Its largest part was ",
    html("strong", {}, PARTS[largestPart].toLowerCase()),
    `, at ${formatDuration(slowest[largestPart])}.`,
  ];
}
