// A time-series chart. The plot is stretched to fit, so its labels are outside the SVG.

import { html, svg } from "../common/dom.js";
import { WINDOW_MS } from "./history.js";

/** Each of `series` has a `name`, which is its CSS class, and `values`, in which null is a gap. */
export function renderChart({ series, shape, label, format = String, emptyState }) {
  const values = series.flatMap((entry) => entry.values).filter((value) => value !== null);
  const maximum = computeAxisMaximum(Math.max(0, ...values));
  const paths = series.map((entry) => {
    const points = entry.values.map((value, x) => (value === null ? null : [x + 0.5, 100 - (100 * value) / maximum]));
    return svg("g", { class: entry.name }, SHAPES[shape](points));
  });
  const plot = { viewBox: `0 0 ${series[0].values.length} 100`, preserveAspectRatio: "none" };
  const minutes = WINDOW_MS / 60_000;
  const renderLabels = (name, texts) =>
    html(
      "div",
      { class: name, "aria-hidden": true },
      texts.map((text) => html("span", {}, text)),
    );
  return html(
    "div",
    { class: "chart" },
    renderLabels("y-axis", values.length ? [maximum, maximum / 2, 0].map(format) : []),
    svg("svg", { ...plot, role: "img", "aria-label": label }, [0, 50, 100].map(renderGridLine), paths.reverse()),
    renderLabels("x-axis", [`${minutes} min ago`, "now"]),
    !values.length && html("p", { class: "empty" }, emptyState),
  );
}

const renderGridLine = (y) => svg("line", { x1: 0, x2: "100%", y1: y, y2: y });
const renderPath = (name, points, formatPoint) =>
  svg("path", { class: name, d: points.filter(Boolean).map(formatPoint).join("") });

const SHAPES = {
  dots: (points) => [
    renderPath("trend", points, ([x, y], index) => `${index ? "L" : "M"}${x} ${y}`),
    renderPath("dots", points, ([x, y]) => `M${x} ${y}h0`),
  ],
  steps: (points) => [
    renderPath("area", points, ([x, y]) => `M${x - 0.5} 100V${y}h1V100z`),
    renderPath("line", points, ([x, y]) => `${points[x - 1.5] ? "L" : "M"}${x - 0.5} ${y}h1`),
  ],
};

/** Returns the smallest round number of at least `highest` whose half is an integer. */
function computeAxisMaximum(highest) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(highest, 1)));
  return [2, 4, 6, 8, 10].map((factor) => factor * magnitude).find((maximum) => maximum >= highest);
}
