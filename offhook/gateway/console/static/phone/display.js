// The phone's display: the call state, its duration, and each speaker's level.

import { $, updateChildren } from "../common/dom.js";
import { formatClock } from "../common/format.js";
import { drawLevels } from "../common/levels.js";

const BAR_COUNT = 36;
const FRAMES_PER_BAR = 3;

export const showCallState = (state) => updateChildren($("#phone-state"), state);

/** Returns a listener for the audio device's frames. */
export function startDisplay() {
  const startedAt = performance.now();
  const levels = resetLevels();
  let frameCount = 0;
  return ({ peaks }) => {
    for (const speaker in levels)
      levels[speaker][BAR_COUNT - 1] = Math.max(levels[speaker][BAR_COUNT - 1], peaks[speaker]);
    if (++frameCount % FRAMES_PER_BAR) return;
    updateChildren($("#phone-clock"), formatClock(performance.now() - startedAt));
    drawSpeakerLevels(levels);
    for (const speaker in levels) levels[speaker] = [...levels[speaker].slice(1), 0];
  };
}

export function resetLevels() {
  const levels = { agent: Array(BAR_COUNT).fill(0), caller: Array(BAR_COUNT).fill(0) };
  drawSpeakerLevels(levels);
  return levels;
}

function drawSpeakerLevels(levels) {
  for (const speaker in levels) drawLevels($(`#${speaker}-levels`), levels[speaker]);
}
