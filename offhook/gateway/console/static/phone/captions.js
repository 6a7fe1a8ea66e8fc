// Shows the turns of the browser call's record as captions.

import { isLive, formatOutcome } from "../calls/record.js";
import { showTurns } from "../calls/turns.js";
import { requestJson } from "../common/api.js";
import { $, updateChildren } from "../common/dom.js";
import { createSignalRotator, poll } from "../common/poll.js";

const POLL_INTERVAL_MS = 300;
const FINAL_POLL_MS = 5000; // The record's last updates are written after the call ends.
const rotateCallSignal = createSignalRotator();

/** Calls `onFailure` with the cause if the call fails. */
export function pollCaptions(id, hangupSignal, onFailure) {
  const captions = $("#captions");
  const link = Object.assign($("#phone-record"), { href: `#/calls/${id}`, hidden: true });
  const pollController = new AbortController();
  hangupSignal.addEventListener("abort", () => setTimeout(() => pollController.abort(), FINAL_POLL_MS));
  updateChildren(captions);

  async function refresh(options) {
    const call = await requestJson("GET", `calls/${id}`, options);
    showTurns(captions, call, { caller: "You" });
    link.hidden = false;
    if (!hangupSignal.aborted || isLive(call)) return true;
    if (call.status !== "completed") onFailure(`${formatOutcome(call)}. ${call.error ?? ""}`);
    return false;
  }

  poll(refresh, { intervalMs: POLL_INTERVAL_MS, signal: rotateCallSignal(pollController.signal) });
}
