// The search form of the Calls view. Its fields and the page cursors are stored in the URL fragment.

import { requestJson } from "../common/api.js";
import { $, html, updateChildren } from "../common/dom.js";
import { downloadFile } from "../common/download.js";
import { formatEnumName } from "../common/format.js";

const FINAL_STATUSES = "completed,busy,failed,no-answer,canceled";
const END_REASONS = {
  Normal: "caller_hung_up agent_hung_up operator_hung_up transferred redirected caller_silent time_limit not_connected",
  Failure:
    "agent_failed hearing_failed engine_failed engine_interrupted store_failed gateway_failed gateway_full " +
    "gateway_not_ready gateway_stopped connection_lost abandoned",
};
const TIME_FIELDS = ["since", "until"];

export const searchForm = $("#search");

/** Returns the search in the URL: the `filters` by field name, and one cursor for each page before the current one. */
export function readSearch() {
  const parameters = new URLSearchParams(location.hash.split("?")[1]);
  const names = [...searchForm.elements].map((field) => field.name).filter((name) => name && parameters.get(name));
  return {
    filters: Object.fromEntries(names.map((name) => [name, parameters.get(name)])),
    cursors: parameters.getAll("after"),
  };
}

/** Adds a history entry without firing `hashchange`, which would move the focus to the view's heading. */
export function writeSearch({ filters, cursors }) {
  const parameters = new URLSearchParams([...Object.entries(filters), ...cursors.map((cursor) => ["after", cursor])]);
  history.pushState(null, "", `#/calls${parameters.size ? `?${parameters}` : ""}`);
}

export function showFilters(filters) {
  for (const field of searchForm.elements) if (field.name) field.value = filters[field.name] ?? "";
}

/** Returns the parameters of GET /v1/calls. The form's times are in the browser's time zone. */
export function buildQuery({ filters, cursors }) {
  const query = { status: FINAL_STATUSES, ...filters };
  for (const name of TIME_FIELDS) if (query[name]) query[name] = new Date(query[name]).toJSON() ?? query[name];
  return cursors.length ? { ...query, after: cursors.at(-1) } : query;
}

/** Saves every page of the search as a file. A link could not send the API key. */
export async function downloadCsv({ filters }) {
  const parameters = new URLSearchParams({ ...buildQuery({ filters, cursors: [] }), format: "csv" });
  await downloadFile(`calls?${parameters}`, "calls.csv");
}

async function suggestAgents() {
  const overview = await requestJson("GET", "overview?days=366").catch(() => ({ agents: {} }));
  updateChildren(
    $("#agent-names"),
    Object.keys(overview.agents).map((name) => html("option", { value: name })),
  );
}

const renderReason = (reason) => html("option", { value: reason }, formatEnumName(reason));

searchForm.elements.end_reason.append(
  html("option", { value: "" }, "Any"),
  ...Object.entries(END_REASONS).map(([label, names]) => html("optgroup", { label }, names.split(" ").map(renderReason))),
);
searchForm.elements.agent.addEventListener("focus", suggestAgents);
