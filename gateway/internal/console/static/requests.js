// The last requests, and where their time went.

import { list } from "./api.js";
import { legend, stack } from "./charts.js";
import { badge, byId, element, fillTable, find, quiet } from "./dom.js";
import { count, duration } from "./format.js";

const PHASES = /** @type {const} */ ([
  { field: "queue_ms", name: "queue", colour: "yellow" },
  { field: "load_ms", name: "load", colour: "purple" },
  { field: "tokenize_ms", name: "tokenize", colour: "grey" },
  { field: "prefill_ms", name: "prefill", colour: "blue" },
  { field: "decode_ms", name: "decode", colour: "orange" },
]);
const SHOWN = 100;

/**
 * @typedef {Record<"id" | "trace_id" | "time" | "route" | "tenant" | "model" | "error", string> &
 *   Record<"status" | "prompt_tokens" | "cached_tokens" | "generated_tokens" | "first_token_ms" | "total_ms", number> &
 *   Record<(typeof PHASES)[number]["field"], number>} Request
 */

const filter = find("#request-filter", HTMLInputElement);
const pause = find("#request-pause", HTMLInputElement);
/** @type {Request[]} */
let recent = [];

/** @type {import("./api.js").View} */
export const requests = {
  roles: ["admin", "local"],
  everyMs: 2000,
  async refresh() {
    if (!pause.checked) recent = await list("console/requests?limit=1000");
    draw();
  },
};

/** @param {Request} r */
function matches(r) {
  const text = [r.id, r.trace_id, r.route, r.tenant, r.model, r.status, r.error].join(" ").toLowerCase();
  return filter.value
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

/** @param {Request} r */
function outcome(r) {
  const CLIENT_LEFT = 499;
  if (r.status === CLIENT_LEFT) return badge("cancelled", "grey");
  return badge(`${r.status} ${r.error}`.trim(), r.status < 400 && !r.error ? "green" : "red");
}

/** @param {Request} r */
function arrival(r) {
  const time = new Date(r.time);
  const title = `${time.toLocaleString()}\n${r.route}\n${r.id}\ntrace ${r.trace_id || "none"}`;
  return element("time", { dateTime: r.time, title }, time.toLocaleTimeString(undefined, { hour12: false }));
}

function draw() {
  const rows = recent.filter(matches).slice(0, SHOWN);
  const longest = Math.max(0, ...rows.map((r) => r.total_ms));
  /** @param {Request} r */
  const phases = (r) => PHASES.map((p) => ({ ...p, value: r[p.field], text: duration(r[p.field]) }));
  /** @type {import("./dom.js").Column<Request>[]} */
  const columns = [
    { title: "Time", cell: arrival },
    { title: "Tenant", className: "prose", cell: (r) => r.tenant || quiet("none") },
    { title: "Model", className: "prose", cell: (r) => r.model || quiet("none") },
    { title: "Status", cell: outcome },
    { title: "Prompt", className: "number", cell: (r) => count(r.prompt_tokens) },
    { title: "Cached", className: "number", cell: (r) => count(r.cached_tokens) },
    { title: "Generated", className: "number", cell: (r) => count(r.generated_tokens) },
    { title: "First token", className: "number", cell: (r) => (r.first_token_ms ? duration(r.first_token_ms) : "") },
    { title: "Total", className: "number", cell: (r) => duration(r.total_ms) },
    { title: "Phases", cell: (r) => stack(phases(r), longest) },
  ];
  fillTable("recent", columns, rows, recent.length ? "No recent request matches." : "No request has ended since the server started.");
}

byId("phases").append(...legend([...PHASES]));
filter.addEventListener("input", draw);
