// Formats the fields of a call record.

import { BROWSER_CALLER } from "../phone/twiml.js";
import { html } from "../common/dom.js";
import { formatClock, formatEnumName } from "../common/format.js";

export const LIVE_STATUSES = ["queued", "ringing", "in-progress"];

export const isLive = (call) => LIVE_STATUSES.includes(call.status);
export const getDirection = (call) => (call.direction.startsWith("outbound") ? "Outbound" : "Inbound");
export const formatRemoteParty = (call) => formatParty(getDirection(call) === "Outbound" ? call.to : call.from);
export const renderStatusBadge = (call) =>
  html("span", { class: "badge", "data-status": call.status }, formatEnumName(call.status));

export function formatParty(address) {
  return address === BROWSER_CALLER ? "Browser phone" : address || "Unknown number";
}

export function formatCallDuration(call) {
  if (!call.answered_at) return "";
  return formatClock((call.ended_at ? new Date(call.ended_at) : new Date()) - new Date(call.answered_at));
}

export function formatOutcome(call) {
  if (call.transferred_to) return `${isLive(call) ? "Transferring" : "Transferred"} to ${call.transferred_to}`;
  return call.end_reason ? formatEnumName(call.end_reason) : "";
}
