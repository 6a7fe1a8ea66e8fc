// Renders a call's turns: who acted, and how much of each reply the caller heard.

import { html, updateChildren } from "../common/dom.js";
import { formatClock, formatCount } from "../common/format.js";
import { isLive } from "./record.js";
import { mergeToolCalls, renderToolCall } from "./tool-calls.js";

const NEAR_END_PX = 40;
const SESSION_TOLERANCE_MS = 50; // `at_ms` and the timestamps come from different clocks.
const AUTHORS = { agent: "Agent", operator: "Supervisor", gateway: "Gateway" };
const PLAYBACK_BADGES = {
  queued: "Queued",
  playing: "Speaking",
  interrupted: "Interrupted",
  unplayed: "Not spoken",
  lost: "Cut off; how much was heard is unknown",
};

/**
 * Scrolls to the newest turn unless the user has scrolled up. `renderFooter` returns the content below a turn.
 * `positionMs` is the recording's playback position, or null if there is no recording.
 */
export function showTurns(container, call, options) {
  const { caller = "Caller", renderFooter = () => null, emptyState = null, positionMs = null } = options;
  const currentTurn = positionMs ? call.turns.findLast((turn) => turn.at_ms <= positionMs + 1) : null;
  const renderTurn = (turn) => {
    if (turn.role === "tool") return renderToolCall(turn);
    const author = turn.role === "agent" ? (turn.author ?? "agent") : "caller";
    const playback = getPlaybackState(call, turn);
    const textClass = playback === "queued" || playback === "lost" ? "unplayed" : "";
    return html(
      "article",
      { class: `turn by-${author}`, ...(turn === currentTurn && { "aria-current": true }) },
      html("header", {}, html("strong", {}, AUTHORS[author] ?? caller), renderTime(turn, positionMs !== null)),
      html(
        "div",
        {},
        html("p", { dir: "auto", class: textClass }, renderText(turn, playback)),
        renderBadges(turn, playback),
        renderFooter(turn),
      ),
    );
  };
  const entries = mergeToolCalls(call.turns, call.tool_calls ?? []);
  const wasAtEnd = container.scrollHeight - container.scrollTop - container.clientHeight < NEAR_END_PX;
  updateChildren(container, entries.length ? entries.map(renderTurn) : emptyState);
  if (wasAtEnd) container.scrollTop = container.scrollHeight;
}

function renderTime({ at_ms }, isPlayable) {
  const time = html("time", {}, formatClock(at_ms));
  const attributes = { "data-at-ms": at_ms, "aria-label": `Play from ${formatClock(at_ms)}` };
  return isPlayable ? html("button", attributes, time) : time;
}

/** Returns a key of PLAYBACK_BADGES, or "complete". `heard` is set when a reply ends, so a crash leaves it empty. */
function getPlaybackState(call, { role, text, heard, interrupted, first_audio_ms, at_ms }) {
  if (interrupted) return "interrupted";
  if (role !== "agent" || !text || heard) return "complete";
  const hasStarted = typeof first_audio_ms === "number";
  const sessionOffsetMs = new Date(call.session_started_at ?? call.answered_at) - new Date(call.answered_at);
  const isInLiveSession = isLive(call) && at_ms + SESSION_TOLERANCE_MS >= sessionOffsetMs;
  if (isInLiveSession) return hasStarted ? "playing" : "queued";
  return hasStarted ? "lost" : "unplayed";
}

function renderText({ role, text, heard, keypress }, playback) {
  if (keypress) return html("em", {}, "Pressed a key");
  if (!text) return html("em", {}, role === "agent" ? "Played a recording" : "Spoke, with no transcript");
  if (playback !== "interrupted" && playback !== "unplayed") return text;
  const unplayedText = text.slice(heard.length).trimStart();
  return [
    text.slice(0, text.length - unplayedText.length),
    unplayedText && html("del", { title: "Cut before it was heard" }, unplayedText),
  ];
}

function renderBadges({ false_alarms }, playback) {
  const isInProgress = playback === "queued" || playback === "playing";
  const badges = [
    playback in PLAYBACK_BADGES &&
      html("span", { class: isInProgress ? "badge" : "badge interrupted" }, PLAYBACK_BADGES[playback]),
    false_alarms > 0 && html("span", { class: "badge" }, `Resumed after ${formatCount(false_alarms, "noise")}`),
  ];
  return badges.some(Boolean) && html("div", { class: "badges" }, badges);
}
