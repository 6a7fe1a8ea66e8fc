// The Health view. The gateway keeps no history, so the page collects its own from sign-in.

import { sendRequest } from "../common/api.js";
import { $, html, updateChildren } from "../common/dom.js";
import { formatCount, formatDuration } from "../common/format.js";
import { poll } from "../common/poll.js";
import { renderChart } from "./chart.js";
import { History, computeFirstAudioPercentile, computePeak, computeTotal } from "./history.js";
import { fetchIncidents } from "./incidents.js";
import { parseScrape } from "./scrape.js";
import { evaluateStatus, fetchRecentCalls, fetchUnreadyCause } from "./status.js";

const POLL_INTERVAL_MS = 2000;
const PERCENTS = [50, 95, 99];
const metricsHistory = new History();
let unreadyCause;
let recentCalls = null; // Null until the first response, so that a failing node is never shown as ready.
let incidents = [];
let hasScraped = false;

export function watchHealth(signal) {
  async function scrapeMetrics(options) {
    try {
      const response = await sendRequest("GET", "v1/metrics", options);
      metricsHistory.addScrape(parseScrape(await response.text()), Date.now());
    } catch (error) {
      metricsHistory.addFailure(Date.now());
      throw error;
    } finally {
      hasScraped = true;
      if (!$("#health").hidden) renderHealth();
    }
  }
  poll(scrapeMetrics, { intervalMs: POLL_INTERVAL_MS, signal, errorElement: $("#health-error") });
}

export function showHealth(signal) {
  async function refreshCause(options) {
    if (document.hidden) return;
    [unreadyCause, recentCalls, incidents] = await Promise.all([
      fetchUnreadyCause(options),
      fetchRecentCalls(options).catch(() => recentCalls ?? []), // If Redis is down, readiness gives the cause.
      fetchIncidents(options).catch(() => incidents),
    ]);
    renderHealth();
  }
  recentCalls = null;
  poll(refreshCause, { intervalMs: POLL_INTERVAL_MS, signal });
  renderHealth();
}

function renderStatus() {
  const { current } = metricsHistory;
  const isKnown = hasScraped && (recentCalls || !current || current.unready);
  const findings = isKnown
    ? evaluateStatus({ current, unreadyCause, recentCalls: recentCalls ?? [], incidents })
    : [{ level: "warning", title: "Checking…" }];
  const renderFinding = ({ title, detail }) =>
    html("span", { "data-key": title }, html("strong", {}, title), " ", detail);
  $("#health-status").className = `notice ${findings[0].level}`;
  updateChildren($("#health-status"), findings.map(renderFinding));
}

function renderHealth() {
  renderStatus();
  const intervals = metricsHistory.groupByInterval(Date.now());
  const allSamples = intervals.flat();
  const latest = metricsHistory.current ?? {};
  const scope = latest.nodes > 1 ? `${formatCount(latest.nodes, "node")} together` : "This node";
  const buildGauge = (name, extraFigures) => [
    { Now: latest[name], Peak: computePeak(allSamples, name), ...extraFigures },
    { shape: "steps", series: [{ name, values: intervals.map((samples) => computePeak(samples, name)) }] },
  ];
  const buildCounter = (name) => [
    { Charted: computeTotal(allSamples, name), "Since start": latest.sinceStart?.[name] },
    { shape: "steps", series: [{ name, values: intervals.map((samples) => computeTotal(samples, name)) }] },
  ];
  updateChildren($("#health-scope"), `${scope}. The charts start when this page was opened.`);
  updateChildren(
    $("#charts"),
    renderPanel("First audio", "From the engine having a text to its first sound.", ...buildFirstAudio(intervals)),
    renderPanel("Active calls", "Calls with a stream open.", ...buildGauge("calls", { Limit: latest.maxCalls })),
    renderPanel("Failed calls", "Calls that a fault ended.", ...buildCounter("failedCalls")),
    renderPanel("Refused calls", "Calls that arrived while full or not ready.", ...buildCounter("refusedCalls")),
    renderPanel("Queue depth", "Streams that wait for the engine.", ...buildGauge("queue")),
    renderPanel("Underruns", "Audio that came too late to play.", ...buildCounter("underruns")),
    renderPanel("Refused speech", "Requests that found the engine busy.", ...buildCounter("refusedSpeech")),
  );
}

function buildFirstAudio(intervals) {
  const source = $("#source :checked").value;
  const figures = {};
  const series = PERCENTS.map((percent) => {
    const overall = computeFirstAudioPercentile(intervals.flat(), source, percent);
    figures[`p${percent}`] = overall === null ? null : formatDuration(overall);
    return {
      name: `p${percent}`,
      values: intervals.map((samples) => computeFirstAudioPercentile(samples, source, percent)),
    };
  });
  const emptyState = `No ${source === "call" ? "call audio" : "speech requests"} in the charted period.`;
  return [figures, { shape: "dots", series, format: formatDuration, emptyState }];
}

function renderPanel(title, description, figures, plot) {
  const getSwatchAttributes = (name) =>
    plot.series.some((series) => series.name === name) ? { class: `swatch ${name}` } : {};
  const renderFigure = ([name, value]) =>
    html("div", {}, html("dt", getSwatchAttributes(name), name), html("dd", {}, String(value ?? "–")));
  return html(
    "section",
    { class: "card", "aria-label": title },
    html("div", {}, html("h2", {}, title), html("p", { class: "hint" }, description)),
    html("dl", { class: "figures" }, Object.entries(figures).map(renderFigure)),
    renderChart({ label: `${title} over time`, emptyState: "No data yet.", ...plot }),
  );
}

$("#source").addEventListener("change", renderHealth);
