// Showing a model's text. It knows the little Markdown that helps reading, and nothing that links, loads or runs.

import { element } from "./dom.js";

/**
 * @param {string} text which may stop anywhere, as it is still being written
 * @returns {HTMLElement[]}
 */
export function prose(text) {
  return text
    .split(/^ {0,3}```[^`\n]*$/m)
    .map((block, i) => ({ isCode: i % 2 === 1, block: block.replace(/^\n+/, "").trimEnd() }))
    .filter(({ block }) => block)
    .map(({ isCode, block }) => (isCode ? element("pre", {}, block) : element("p", {}, ...spans(block))));
}

/** @param {string} text */
function spans(text) {
  return text.split(/(`[^`\n]+`|\*\*[^*\s][^*\n]*\*\*|^#{1,6} .+$)/m).map((part, i) => {
    if (i % 2 === 0) return part;
    if (part.startsWith("`")) return element("code", {}, part.slice(1, -1));
    return element("strong", {}, part.startsWith("#") ? part.replace(/^#+ /, "") : part.slice(2, -2));
  });
}
