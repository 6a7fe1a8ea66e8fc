// Draws audio levels over time as a row of bars.

/** Draws `peaks`, each between 0 and 1, into the single path of `svgElement`. */
export function drawLevels(svgElement, peaks) {
  svgElement.setAttribute("viewBox", `0 -1.1 ${peaks.length} 2.2`);
  svgElement.setAttribute("preserveAspectRatio", "none");
  const heights = peaks.map((peak) => Math.min(1, peak ** 0.7 + 0.001)); // Compressed, so that quiet speech is visible.
  const bars = heights.map((height, index) => `M${index + 0.5} ${-height.toFixed(3)}V${height.toFixed(3)}`);
  svgElement.firstElementChild.setAttribute("d", bars.join(""));
}
