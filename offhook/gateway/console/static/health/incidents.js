// The recent faults that no failed call shows.

import { requestJson } from "../common/api.js";
import { html } from "../common/dom.js";
import { formatCount } from "../common/format.js";

/** In order of precedence: a cause comes before its effects. */
const TITLES = {
  redis_failed: "Redis was unavailable",
  node_lost: "A node was lost",
  engine_interrupted: "The engine failed, and interrupted calls",
  synthesis_failed: "A reply could not be synthesized",
  recording_lost: "Recorded audio was lost",
  recording_failed: "Recordings could not be stored",
  recording_slow: "The recording store is slow",
};

export const fetchIncidents = async (options) => (await requestJson("GET", "incidents", options)).data;

/** Returns `{title, detail}` for each fault. `recentCalls` is newest first. */
export function listFaults(incidents, recentCalls) {
  const kinds = Object.keys(TITLES);
  const faults = incidents
    .filter(({ kind }) => kind in TITLES)
    .toSorted((first, second) => kinds.indexOf(first.kind) - kinds.indexOf(second.kind))
    .map(({ kind, cause, at }) => ({
      title: TITLES[kind],
      detail: `${cause.replace(/\.?$/, ".")} Last seen at ${new Date(1000 * at).toLocaleTimeString()}.`,
    }));
  const addCallFault = (title, predicate, filterCall) => {
    const calls = recentCalls.filter(filterCall);
    if (calls.length) faults.push({ title, detail: [describeCalls(calls, recentCalls, predicate), "."] });
  };
  addCallFault(
    "Connections were lost",
    "ended because the carrier’s stream closed or went silent without a hang-up",
    (call) => call.end_reason === "connection_lost",
  );
  addCallFault("Calls were resumed", "lost a stream and continued on a new one", (call) => call.recoveries > 0);
  return faults;
}

export function describeCalls(calls, recentCalls, predicate) {
  return [
    `${calls.length} of the last ${formatCount(recentCalls.length, "call")} ${predicate}. `,
    html("a", { href: `#/calls/${calls[0].id}` }, "Latest"),
  ];
}
