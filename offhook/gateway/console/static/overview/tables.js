// Renders the response of GET /v1/overview. Each row links to the search for its calls.

import { html } from "../common/dom.js";
import { formatDuration, formatEnumName } from "../common/format.js";

const DAY = new Intl.DateTimeFormat(undefined, { weekday: "short", month: "short", day: "numeric", timeZone: "UTC" });
const PERCENT = new Intl.NumberFormat(undefined, { style: "percent", maximumSignificantDigits: 2 });
const DAY_MS = 86_400_000;

const countFailures = ({ failures }) => Object.values(failures).reduce((sum, count) => sum + count, 0);
const formatReplyTime = (ms) => (ms === null ? "–" : formatDuration(ms));
const formatShare = (count, total) => PERCENT.format(count / total);
const addDay = (day) => new Date(Date.parse(day) + DAY_MS).toISOString().slice(0, 10);
const sortByCount = (counts) => Object.entries(counts).sort(([, first], [, second]) => second - first);

export function renderOverview({ total, agents, days }, agent) {
  if (!total.calls) return html("p", { class: "card empty" }, "No calls have finished in this period.");
  const filters = { since: `${Object.keys(days)[0]}T00:00`, ...(agent && { agent }) };
  const renderLink = (text, changes) =>
    html("a", { href: `#/calls?${new URLSearchParams({ ...filters, ...changes })}` }, text);
  const agentRows = Object.entries(agents).map(([name, statistics]) => [renderLink(name, { agent: name }), statistics]);
  const dayRows = Object.entries(days).map(([day, statistics]) => [
    renderLink(DAY.format(new Date(day)), { since: `${day}T00:00`, until: `${addDay(day)}T00:00` }),
    statistics,
  ]);
  const renderReasons = (title, counts, getFilters) =>
    renderTable(
      title,
      ["End reason", "Calls", "Share"],
      sortByCount(counts).map(([reason, count]) => [
        renderLink(formatEnumName(reason), { end_reason: reason, ...getFilters(reason) }),
        count.toLocaleString(),
        formatShare(count, total.calls),
      ]),
    );
  // A call that was not connected is a failure only if its status says so, and not if it was busy or unanswered.
  const splitByStatus = (status) => (reason) => reason === "not_connected" && { status };
  const normalCounts = Object.entries(total.end_reasons)
    .map(([reason, count]) => [reason, count - (total.failures[reason] ?? 0)])
    .filter(([, count]) => count);
  return [
    renderTotals(total),
    html(
      "div",
      { class: "tiles" },
      renderReasons("Failures", total.failures, splitByStatus("failed")),
      renderReasons("Other endings", Object.fromEntries(normalCounts), splitByStatus("busy,no-answer,canceled")),
      Object.keys(total.outcomes).length > 0 && renderResults(total.outcomes),
    ),
    renderGroups("By agent", "Agent", agentRows),
    renderGroups("By day", "Day", dayRows.reverse()),
  ];
}

function renderTotals(total) {
  const failureCount = countFailures(total);
  const figures = {
    Calls: total.calls.toLocaleString(),
    Failures: `${failureCount.toLocaleString()} (${formatShare(failureCount, total.calls)})`,
    "Median reply": formatReplyTime(total.reply_ms.p50),
    "p95 reply": formatReplyTime(total.reply_ms.p95),
  };
  const renderFigure = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
  return html(
    "section",
    { class: "card", "aria-label": "Totals" },
    html("dl", { class: "figures" }, Object.entries(figures).map(renderFigure)),
  );
}

function renderResults(outcomes) {
  const rows = Object.entries(outcomes).map(([name, counts]) => [
    name,
    counts.true.toLocaleString(),
    formatShare(counts.true, counts.true + counts.false),
  ]);
  return renderTable("Results", ["Field", "True", "Share"], rows);
}

function renderGroups(title, heading, groups) {
  const maxCalls = Math.max(...groups.map(([, { calls }]) => calls));
  const renderSegment = (name, count) => html("span", { class: name, style: `width: ${(100 * count) / maxCalls}%` });
  const rows = groups.map(([link, statistics]) => {
    const failureCount = countFailures(statistics);
    const segments = [renderSegment("normal", statistics.calls - failureCount), renderSegment("failed", failureCount)];
    return [
      html("div", { class: "group" }, link, html("div", { class: "volume", "aria-hidden": true }, segments)),
      statistics.calls.toLocaleString(),
      html("span", failureCount ? { class: "failures" } : {}, failureCount.toLocaleString()),
      formatReplyTime(statistics.reply_ms.p50),
      formatReplyTime(statistics.reply_ms.p95),
    ];
  });
  return renderTable(title, [heading, "Calls", "Failures", "Median reply", "p95 reply"], rows);
}

function renderTable(title, headings, rows) {
  const renderRow = ([heading, ...cells]) =>
    html("tr", {}, html("th", { scope: "row" }, heading), cells.map((cell) => html("td", {}, cell)));
  const table = html(
    "table",
    { "aria-label": title },
    html("thead", {}, html("tr", {}, headings.map((heading) => html("th", { scope: "col" }, heading)))),
    html("tbody", {}, rows.map(renderRow)),
  );
  return html(
    "section",
    { class: "card" },
    html("header", {}, html("h2", {}, title)),
    rows.length ? html("div", { class: "scroller" }, table) : html("p", { class: "empty" }, "None."),
  );
}
