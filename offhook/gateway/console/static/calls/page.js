// One call's page.

import { requestJson } from "../common/api.js";
import { $, html, updateChildren } from "../common/dom.js";
import { formatTimestamp, formatEnumName } from "../common/format.js";
import { poll } from "../common/poll.js";
import { bindControls, showControls } from "./controls.js";
import { createLatencyRenderer, renderLatencySummary } from "./latency.js";
import {
  renderStatusBadge,
  getDirection,
  isLive,
  formatCallDuration,
  formatRemoteParty,
  formatOutcome,
  formatParty,
} from "./record.js";
import { clearRecording, getPositionMs, playFrom, showRecording } from "./recording.js";
import { showTurns } from "./turns.js";

const POLL_INTERVAL_MS = 500;
/** The end reasons that are faults, each with its meaning. */
const FAILURE_CAUSES = {
  agent_failed: "The agent returned an error, or stopped responding.",
  hearing_failed: "The caller’s speech could not be transcribed.",
  engine_failed: "Speech could not be synthesized.",
  engine_interrupted: "The engine failed, and no node could resume the call.",
  store_failed: "Redis was unavailable.",
  gateway_failed: "The gateway had an internal error. Its log has the details.",
  gateway_full: "Every call slot was in use.",
  gateway_not_ready: "No node was ready for calls.",
  gateway_stopped: "The node stopped, and no other node resumed the call.",
  connection_lost: "The carrier’s stream closed or went silent without a hang-up.",
  abandoned: "The carrier never opened a stream, or the call’s node died.",
};

export function showCall(signal, id) {
  clearCall();
  bindControls(id, signal);
  signal.addEventListener("abort", clearRecording);
  // A finished call is polled too, because it can be reconnected or gain a recording.
  async function refresh(options) {
    if (document.hidden) return;
    try {
      renderCall(await requestJson("GET", `calls/${id}`, options), signal);
    } catch (error) {
      if (error.status !== 404) throw error;
      clearCall();
      throw new Error("There is no record of this call. It may have been erased, or have expired.", { cause: error });
    }
  }
  poll(refresh, { intervalMs: POLL_INTERVAL_MS, signal, errorElement: $("#call-error") });
}

function clearCall() {
  $("#call-body").hidden = true;
  updateChildren($("#call h1"), "Call");
  for (const id of ["#call-summary", "#call-failure", "#latency-summary", "#turns", "#details"]) updateChildren($(id));
  clearRecording();
  showControls(null);
}

function renderCall(call, signal) {
  const summary = [getDirection(call), formatTimestamp(call.started_at), formatCallDuration(call)]
    .filter(Boolean)
    .join(" · ");
  const emptyState = html("p", { class: "empty" }, isLive(call) ? "Nothing has been said yet." : "Nothing was said.");
  updateChildren($("#call h1"), formatRemoteParty(call));
  updateChildren($("#call-summary"), renderStatusBadge(call), summary);
  updateChildren($("#call-failure"), renderFailure(call));
  updateChildren($("#latency-summary"), renderLatencySummary(call.turns));
  updateChildren($("#details"), renderDetails(call));
  showControls(call);
  $("#call-body").hidden = false;
  showRecording(call, signal);
  const renderFooter = createLatencyRenderer(call.turns);
  showTurns($("#turns"), call, { renderFooter, emptyState, positionMs: getPositionMs() });
}

/** The record's `error` is more specific than the meaning of its end reason, so it replaces that. */
function renderFailure({ end_reason, error }) {
  const cause = end_reason && (error ?? FAILURE_CAUSES[end_reason]);
  return cause && [html("strong", {}, `${formatEnumName(end_reason)}.`), " ", cause];
}

function renderOutcomeField([name, value]) {
  return html("div", {}, `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`);
}

function renderDetails(call) {
  const recording = { href: call.recording_url, target: "_blank", rel: "noreferrer" };
  const details = {
    Outcome: formatOutcome(call),
    Summary: call.summary,
    Result: call.outcome && Object.entries(call.outcome).map(renderOutcomeField),
    Agent: call.agent !== "default" && call.agent,
    From: formatParty(call.from),
    To: formatParty(call.to),
    "Answered by": call.answered_by && formatEnumName(call.answered_by),
    Voice: call.voice,
    Language: call.language,
    Speed: call.speed !== 1 && `${call.speed}×`,
    Instructions: call.instructions,
    Recoveries: call.recoveries,
    Recording: /^https?:\/\//.test(call.recording_url) && html("a", recording, "Open at the carrier"),
    Handoff: call.handoff_data && html("code", {}, call.handoff_data),
    ID: html("code", {}, call.id),
  };
  return Object.entries(details)
    .filter(([, value]) => value)
    .map(([name, value]) => html("div", { "data-key": name }, html("dt", {}, name), html("dd", {}, value)));
}

$("#turns").addEventListener("click", ({ target }) => {
  const button = target.closest("[data-at-ms]");
  if (button) playFrom(Number(button.dataset.atMs));
});
