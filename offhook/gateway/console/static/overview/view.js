// The Overview view. Its period and agent are stored in the URL fragment.

import { requestJson } from "../common/api.js";
import { $, html, updateChildren } from "../common/dom.js";
import { createSignalRotator, poll } from "../common/poll.js";
import { renderOverview } from "./tables.js";

const POLL_INTERVAL_MS = 10_000;
const DEFAULT_DAYS = "7";
const INCOMPLETE_MESSAGE = "Stored calls are still being indexed, so these figures are incomplete.";
const form = $("#overview-filters");
const rotateQuerySignal = createSignalRotator();
const agentNames = new Set();

let viewSignal;

export function showOverview(signal) {
  viewSignal = signal;
  const parameters = new URLSearchParams(location.hash.split("?")[1]);
  const agent = parameters.get("agent") ?? "";
  showAgentOptions([agent]);
  form.elements.agent.value = agent;
  form.elements.days.value = DEFAULT_DAYS;
  form.elements.days.value = parameters.get("days"); // A value that no radio button has is ignored.
  loadOverview();
}

const readFilters = () => Object.fromEntries([...new FormData(form)].filter(([, value]) => value));

function loadOverview() {
  const filters = readFilters();
  const query = new URLSearchParams({ ...filters, time_zone: Intl.DateTimeFormat().resolvedOptions().timeZone });
  async function refreshOverview(options) {
    const overview = await requestJson("GET", `overview?${query}`, options);
    showAgentOptions(Object.keys(overview.agents));
    updateChildren($("#overview-progress"), !overview.is_complete && INCOMPLETE_MESSAGE);
    updateChildren($("#overview-body"), renderOverview(overview, filters.agent));
  }
  // Otherwise a failed request would leave the previous filters' figures on the page.
  updateChildren($("#overview-body"), html("p", { class: "empty" }, "Loading…"));
  const signal = rotateQuerySignal(viewSignal);
  poll(refreshOverview, { intervalMs: POLL_INTERVAL_MS, signal, errorElement: $("#overview-error") });
}

function showAgentOptions(names) {
  for (const name of names) if (name) agentNames.add(name);
  const renderOption = (name) => html("option", { value: name, "data-key": `name ${name}` }, name);
  updateChildren(form.elements.agent, html("option", { value: "" }, "All agents"), [...agentNames].sort().map(renderOption));
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("change", () => {
  history.pushState(null, "", `#/overview?${new URLSearchParams(readFilters())}`);
  loadOverview();
});
