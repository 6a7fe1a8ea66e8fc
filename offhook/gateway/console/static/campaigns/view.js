// The Campaigns view: each campaign's progress and controls.

import { requestJson } from "../common/api.js";
import { $, html, updateChildren } from "../common/dom.js";
import { downloadFile } from "../common/download.js";
import { formatEnumName, formatTimestamp } from "../common/format.js";
import { runAction } from "../common/forms.js";
import { poll } from "../common/poll.js";
import { formatCounts } from "./counts.js";
import { TRANSFER_TIMEOUT_MS, openCampaignForm } from "./form.js";

const POLL_INTERVAL_MS = 1000;
const BADGE_STATUSES = { running: "in-progress", paused: "busy" };

const setStatus = (path, status) => requestJson("PATCH", path, { body: { status } });
const downloadResults = (path, format) =>
  downloadFile(`${path}/results?format=${format}`, `results.${format}`, { timeoutMs: TRANSFER_TIMEOUT_MS });
const ACTIONS = {
  Pause: (path) => setStatus(path, "paused"),
  Resume: (path) => setStatus(path, "running"),
  Cancel: (path) => confirm("Cancel this campaign? It cannot be resumed.") && setStatus(path, "canceled"),
  Delete: (path) => confirm("Delete this campaign, its contacts and its results?") && requestJson("DELETE", path),
  "Download CSV": (path) => downloadResults(path, "csv"),
  "Download xlsx": (path) => downloadResults(path, "xlsx"),
};
const CONTROLS = { running: ["Pause", "Cancel"], paused: ["Resume", "Cancel"] };

export function showCampaigns(signal) {
  poll(refreshCampaigns, { intervalMs: POLL_INTERVAL_MS, signal, errorElement: $("#campaigns-error") });
}

async function refreshCampaigns(options) {
  if (document.hidden) return;
  const { data } = await requestJson("GET", "campaigns", options);
  const emptyState = html("li", { class: "card empty" }, "There are no campaigns yet.");
  updateChildren($("#campaign-list"), data.length ? data.map(renderCampaign) : emptyState);
}

function renderCampaign(campaign) {
  const { id, name, status, counts, total } = campaign;
  const actions = [...(CONTROLS[status] ?? ["Delete"]), "Download CSV", "Download xlsx"];
  const wait = campaign.next_call_at ? `Next call: ${formatTimestamp(campaign.next_call_at)}` : campaign.cause;
  return html(
    "li",
    { class: "card stack", "data-key": id },
    html(
      "div",
      { class: "campaign-title" },
      html("h2", {}, name || id),
      html("span", { class: "badge", "data-status": BADGE_STATUSES[status] ?? status }, formatEnumName(status)),
    ),
    html("progress", { max: total, value: total - counts.pending - counts.calling, "aria-label": "Finished contacts" }),
    html("p", {}, formatCounts(counts)),
    html("p", { class: "notice" }, wait),
    html("p", { class: "hint" }, describeOptions(campaign)),
    html("div", { class: "buttons" }, actions.map((action) => html("button", {}, action))),
  );
}

function describeOptions({ created_at, from, agent, hours, expires_at }) {
  const parts = [formatTimestamp(created_at), `From ${from}`, `Agent: ${agent}`, `Hours: ${hours}`];
  return [...parts, expires_at && `Expires: ${formatTimestamp(expires_at)}`].filter(Boolean).join(" · ");
}

$("#campaign-list").addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  runAction(target, $("#campaign-action-error"), async () => {
    await ACTIONS[target.textContent](`campaigns/${target.closest("li").dataset.key}`);
    await refreshCampaigns();
  });
});
$("#open-campaign").addEventListener("click", openCampaignForm);
