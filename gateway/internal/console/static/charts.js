// The few kinds of chart that the views draw.

import { element } from "./dom.js";

/** @typedef {{name: string, colour: string, value: number, text: string}} Part */

/**
 * Returns the segments of a stacked bar.
 * @param {Part[]} parts
 * @param {number} whole what fills the bar
 */
export function segments(parts, whole) {
  return parts.map((part) => {
    const segment = element("i", { className: part.colour });
    segment.style.flexBasis = `${whole > 0 ? (100 * part.value) / whole : 0}%`;
    return segment;
  });
}

/**
 * Returns a stacked bar that also says its figures in words.
 * @param {Part[]} parts
 * @param {number} whole
 * @param {string} [heading]
 */
export function stack(parts, whole, heading) {
  const words = [...(heading ? [heading] : []), ...parts.map((part) => `${part.name} ${part.text}`)].join("\n");
  return element("div", { className: "stack", role: "img", ariaLabel: words, title: words }, ...segments(parts, whole));
}

/** @param {{name: string, colour: string, text?: string}[]} parts */
export const legend = (parts) =>
  parts.map((part) => element("li", { className: part.colour }, part.name, element("b", {}, part.text ?? "")));

/**
 * Returns a line that ends at the right edge.
 * @param {number[]} values
 * @param {number} span how many values fill the width
 * @param {string} colour
 */
export function sparkline(values, span, colour) {
  const HEIGHT = 100;
  const most = Math.max(1, ...values) * 1.08;
  const left = span - values.length;
  const points = values.map((value, i) => `${left + i},${(HEIGHT - 2) * (1 - value / most)}`).join(" ");
  const svg = shape("svg", { viewBox: `0 0 ${span - 1} ${HEIGHT}`, preserveAspectRatio: "none", class: colour, "aria-hidden": "true" });
  svg.append(shape("polygon", { points: `${left},${HEIGHT} ${points} ${span - 1},${HEIGHT}` }), shape("polyline", { points }));
  return svg;
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
