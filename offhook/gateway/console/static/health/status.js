// The Health view's verdict, and its cause.

import { formatOutcome } from "../calls/record.js";
import { requestJson } from "../common/api.js";
import { formatCount } from "../common/format.js";
import { WINDOW_MS } from "./history.js";
import { describeCalls, listFaults } from "./incidents.js";
import { isFailure, isRefusal } from "./scrape.js";

const MAX_CALLS = 200;

/** Returns the cluster's latest calls that were live within the charts' window, newest first. They survive a reload. */
export async function fetchRecentCalls(options) {
  const { data } = await requestJson("GET", `calls?turns=false&limit=${MAX_CALLS}`, options);
  return data.filter((call) => !call.ended_at || new Date(call.ended_at) > Date.now() - WINDOW_MS);
}

/** Returns the cause from /ready, or undefined if a proxy blocks that route or routes it to a ready node. */
export async function fetchUnreadyCause({ timeoutMs }) {
  const response = await fetch("ready", { cache: "no-store", signal: AbortSignal.timeout(timeoutMs) }).catch(() => {});
  return (await response?.json().catch(() => {}))?.cause;
}

/**
 * Returns every finding as `{level, title, detail}`, most severe first. `current` is the latest sample, or undefined if
 * the last scrape failed.
 */
export function evaluateStatus({ current, unreadyCause, recentCalls, incidents }) {
  if (!current) return [{ level: "error", title: "Unknown", detail: "The gateway’s metrics could not be read." }];
  const findings = [];
  const addFinding = (level, title, detail) => findings.push({ level, title, detail });
  const addEndedCalls = (level, title, predicate, matchesReason) => {
    const calls = recentCalls.filter((call) => matchesReason(call.end_reason));
    if (!calls.length) return;
    const cause = `: ${formatOutcome(calls[0])}. ${calls[0].error ?? ""}`;
    addFinding(level, title, [describeCalls(calls, recentCalls, predicate), cause]);
  };
  if (current.draining) {
    addFinding("warning", "Draining", "A node is stopping. It finishes its calls, and takes no new ones.");
  } else if (current.unready) {
    const fallback = current.unwritable ? "A node cannot write to Redis." : "A node’s engine is not running.";
    addFinding("error", "Not ready", unreadyCause ?? fallback);
  }
  addEndedCalls("error", "Calls have failed", "failed", isFailure);
  addEndedCalls("warning", "Calls have been refused", "could not be taken", isRefusal);
  for (const { title, detail } of listFaults(incidents, recentCalls)) addFinding("warning", title, detail);
  if (current.draining || current.unready) return findings;
  const load = `${current.calls} of ${formatCount(current.maxCalls, "call slot")} in use.`;
  if (current.calls >= current.maxCalls) addFinding("warning", "Full", `${load} New calls are refused.`);
  else addFinding("done", "Ready", load);
  return findings;
}
