// Renders a call's tool calls among its turns.

import { html } from "../common/dom.js";
import { formatClock } from "../common/format.js";

/** Keeps the order of the turns, and puts each tool call before the first turn that started after it. */
export function mergeToolCalls(turns, toolCalls) {
  const entries = [...turns];
  for (const toolCall of toolCalls) {
    const index = entries.findIndex((entry) => entry.at_ms > toolCall.at_ms);
    entries.splice(index < 0 ? entries.length : index, 0, { ...toolCall, role: "tool" });
  }
  return entries;
}

export function renderToolCall({ name, arguments: toolArguments, result, is_error, at_ms, duration_ms }) {
  const status = result === null ? "No result yet" : duration_ms !== null && `${duration_ms} ms`;
  return html(
    "article",
    { class: "turn by-tool" },
    html("header", {}, html("strong", {}, "Tool"), html("time", {}, formatClock(at_ms))),
    html(
      "div",
      {},
      html("p", {}, html("code", {}, `${name} ${JSON.stringify(toolArguments)}`)),
      result && html("p", { class: is_error ? "result error-text" : "result", dir: "auto", tabindex: 0 }, result),
      status && html("div", { class: "badges" }, html("span", { class: "badge" }, status)),
    ),
  );
}
