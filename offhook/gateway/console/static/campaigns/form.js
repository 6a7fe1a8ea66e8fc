// The form that creates a campaign. The first submission only checks the file, and the second starts to dial.

import { requestJson } from "../common/api.js";
import { $, html, updateChildren } from "../common/dom.js";
import { handleSubmit } from "../common/forms.js";
import { generateRandomId } from "../common/random.js";
import { formatCounts } from "./counts.js";

export const TRANSFER_TIMEOUT_MS = 300_000;
const form = $("#new-campaign form");

// Set once the current fields have been checked. A repeated submission then cannot create a second campaign.
let idempotencyKey = null;
let editCount = 0;

export function openCampaignForm() {
  showReport(null);
  $("#new-campaign").showModal();
}

function showReport(report) {
  const pendingCount = report?.counts.pending;
  idempotencyKey = pendingCount ? generateRandomId() : null;
  $(".primary", form).textContent = pendingCount ? "Start calling" : "Check file";
  updateChildren(
    $("#import-report"),
    report && [
      html("p", {}, formatCounts(report.counts)),
      html("p", {}, `Variables: ${report.variables.join(", ") || "none"}`),
      report.skipped.map(({ row, cause }) => html("p", {}, `Row ${row} is skipped: ${cause}`)),
    ],
  );
}

handleSubmit(form, async (fields, cancelSignal) => {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.set(name, value);
  const options = { body, timeoutMs: TRANSFER_TIMEOUT_MS };
  if (!idempotencyKey) {
    const checkedEditCount = editCount;
    body.set("dry_run", "true");
    const report = await requestJson("POST", "campaigns", { ...options, signal: cancelSignal });
    if (editCount === checkedEditCount) showReport(report);
    return;
  }
  const { id } = await requestJson("POST", "campaigns", { ...options, headers: { "Idempotency-Key": idempotencyKey } });
  if (cancelSignal.aborted) await requestJson("PATCH", `campaigns/${id}`, { body: { status: "canceled" } });
  else $("#new-campaign").close();
});
form.addEventListener("input", () => {
  editCount += 1;
  showReport(null);
});
