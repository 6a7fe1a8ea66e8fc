// The Calls view: live calls, and paginated finished calls.

import { requestJson } from "../common/api.js";
import { $, html, updateChildren } from "../common/dom.js";
import { formatTimestamp } from "../common/format.js";
import { handleSubmit, runAction } from "../common/forms.js";
import { createSignalRotator, poll } from "../common/poll.js";
import { openDialForm } from "./dial.js";
import {
  LIVE_STATUSES,
  renderStatusBadge,
  getDirection,
  formatCallDuration,
  formatRemoteParty,
  formatOutcome,
} from "./record.js";
import { buildQuery, downloadCsv, readSearch, searchForm, showFilters, writeSearch } from "./search.js";

const POLL_INTERVAL_MS = 1000;
const FILTERED_POLL_INTERVAL_MS = 5000;
const MAX_LIVE = 200;
const PAGE_SIZE = 25;
const rotateQuerySignal = createSignalRotator();

let viewSignal;
let search;
let nextCursor = null;
let displayedSearch; // The search that the rows belong to.

export function showCalls(signal) {
  viewSignal = signal;
  poll(refreshLive, { intervalMs: POLL_INTERVAL_MS, signal, errorElement: $("#live-error") });
  search = readSearch();
  showFilters(search.filters);
  loadPage();
}

function changeSearch(changes) {
  search = { ...search, ...changes };
  writeSearch(search);
  loadPage();
}

function loadPage() {
  nextCursor = null;
  $("#call .back").hash = location.hash;
  const intervalMs = isFiltered() ? FILTERED_POLL_INTERVAL_MS : POLL_INTERVAL_MS;
  poll(refreshRecent, { intervalMs, signal: rotateQuerySignal(viewSignal), errorElement: $("#recent-error") });
}

const isFiltered = () => Object.keys(search.filters).length > 0 || search.cursors.length > 0;
const fetchCalls = (query, options) =>
  requestJson("GET", `calls?${new URLSearchParams({ turns: false, ...query })}`, options);

async function refreshLive(options) {
  if (document.hidden) return;
  const { data, has_more } = await fetchCalls({ status: LIVE_STATUSES, limit: MAX_LIVE }, options);
  updateChildren($("#live-count"), `${data.length}${has_more ? "+" : ""}`);
  showRows($("#live-calls"), data, "Nobody is on the line.");
}

async function refreshRecent(options) {
  if (document.hidden) return;
  const query = { ...buildQuery(search), limit: PAGE_SIZE };
  const { data, has_more, next } = await fetchCalls(query, options).catch((error) => {
    if (!options.signal.aborted && displayedSearch !== search) {
      showRows($("#recent-calls"), [], "The calls could not be loaded.");
      $("#pages").hidden = true;
    }
    throw error;
  });
  displayedSearch = search;
  const phoneLink = html("a", { href: "#/phone", "data-admin-only": "" }, "Make one from this browser.");
  const firstCallHint = ["No calls have finished yet. ", phoneLink];
  showRows($("#recent-calls"), data, isFiltered() ? describeEmptySearch() : firstCallHint);
  nextCursor = has_more ? next : null;
  $("#newer").disabled = !search.cursors.length;
  $("#older").disabled = !nextCursor;
  $("#pages").hidden = !search.cursors.length && !nextCursor;
}

function describeEmptySearch() {
  const lacksCountryCode = [search.filters.from, search.filters.to].some((number) => /^[\d(]/.test(number));
  return `No calls match.${lacksCountryCode ? " A number must start with + and its country code." : ""}`;
}

function showRows(rows, calls, emptyState) {
  updateChildren(rows, calls.length ? calls.map(renderRow) : html("li", { class: "empty" }, emptyState));
}

function renderRow(call) {
  const details = [getDirection(call), call.agent !== "default" && call.agent, formatOutcome(call)];
  const renderCell = (name, content) => html("span", { class: name }, content);
  return html(
    "li",
    { "data-key": call.id },
    html(
      "a",
      { class: "call-row", href: `#/calls/${call.id}` },
      renderCell("party", formatRemoteParty(call)),
      renderCell("status", renderStatusBadge(call)),
      renderCell("outcome", details.filter(Boolean).join(" · ")),
      renderCell("started", formatTimestamp(call.started_at)),
      renderCell("length", formatCallDuration(call)),
    ),
  );
}

handleSubmit(searchForm, (filters) => changeSearch({ filters, cursors: [] }));
searchForm.addEventListener("change", ({ target }) => target.matches("select") && searchForm.requestSubmit());
searchForm.addEventListener("reset", () => changeSearch({ filters: {}, cursors: [] }));
$("#newer").addEventListener("click", () => changeSearch({ cursors: search.cursors.slice(0, -1) }));
$("#older").addEventListener("click", () => nextCursor && changeSearch({ cursors: [...search.cursors, nextCursor] }));
$("#export").addEventListener("click", () => runAction($("#export"), $("#export-error"), () => downloadCsv(search)));
$("#open-dial").addEventListener("click", openDialForm);
