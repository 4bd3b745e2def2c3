// A streaming chat with any model that the key may use.

import { call, events, list } from "./api.js";
import { byId, element, find, messageOf, valuesOf } from "./dom.js";
import { count, duration } from "./format.js";
import { prose } from "./prose.js";

const form = find("#chat", HTMLFormElement);
const box = find("#composer textarea", HTMLTextAreaElement);
const chooser = find("#chat-model", HTMLSelectElement);
const transcript = byId("transcript");

/** @type {{role: string, content: string}[]} */
let messages = [];
/** @type {AbortController | undefined} set while a reply streams */
let streaming;

/** @type {import("./api.js").View} */
export const playground = {
  everyMs: 10e3,
  async refresh() {
    /** @type {import("./api.js").Model[]} */
    const models = await list("v1/models");
    if (models.map((m) => m.id).join() === Array.from(chooser.options, (o) => o.value).join()) return;
    const chosen = models.find((m) => m.id === chooser.value) ?? models.find((m) => m.status.value === "loaded");
    chooser.replaceChildren(...models.map((m) => new Option(m.id, m.id, false, m === chosen)));
  },
};

/** A Reply is the model's turn, as it arrives. */
class Reply {
  text = "";
  reasoning = "";
  /** @type {string[]} */
  notes = [];
  #thoughts = element("p");
  #details = element("details", { hidden: true }, element("summary", {}, "Reasoning"), this.#thoughts);
  #body = element("div");
  #footer = element("footer");
  #frame = 0;
  article = element("article", { className: "assistant", ariaBusy: "true" }, this.#details, this.#body, this.#footer);

  /** Draws once a frame, however fast tokens come. */
  changed() {
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  /** @param {string} [failure] */
  end(failure) {
    if (failure) this.#footer.before(element("p", { className: "notice" }, failure));
    this.#draw();
    this.article.ariaBusy = null;
  }

  #draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const following = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 80;
    this.#details.hidden = !this.reasoning;
    this.#thoughts.textContent = this.reasoning.trim();
    this.#body.replaceChildren(...prose(this.text));
    this.#footer.textContent = this.notes.join(" · ");
    if (following) transcript.scrollTop = transcript.scrollHeight;
  }
}

/** @param {string} content */
function requestFor(content) {
  const value = valuesOf(form);
  /** @param {string} name */
  const number = (name) => (value(name) === "" ? undefined : Number(value(name)));
  const system = value("system").trim() ? [{ role: "system", content: value("system") }] : [];
  return {
    model: value("model"),
    messages: [...system, ...messages, { role: "user", content }],
    temperature: number("temperature"),
    max_tokens: number("max_tokens"),
    stream: true,
    stream_options: { include_usage: true },
  };
}

/**
 * @param {Reply} reply
 * @param {object} body
 * @param {AbortSignal} signal
 */
async function receive(reply, body, signal) {
  const sent = performance.now();
  let first = 0;
  for await (const event of events(await call("v1/chat/completions", { body, signal }))) {
    const choice = event.choices?.[0];
    reply.text += choice?.delta?.content ?? "";
    reply.reasoning += choice?.delta?.reasoning_content ?? "";
    if (!first && (reply.text || reply.reasoning)) {
      first = performance.now();
      reply.notes.push(`first token in ${duration(first - sent)}`);
    }
    if (choice?.finish_reason === "length") reply.notes.push("cut at the limit");
    if (event.usage && event.timings) {
      const t = event.timings;
      reply.notes.push(
        `${count(t.predicted_n)} tokens at ${count(t.predicted_per_second)}/s`,
        `${count(t.cache_n)} of ${count(t.cache_n + t.prompt_n)} prompt tokens cached`,
      );
    }
    reply.changed();
  }
}

/** @param {string} content */
async function send(content) {
  const body = requestFor(content);
  const history = messages;
  const reply = new Reply();
  reply.notes.push(body.model);
  transcript.append(element("article", { className: "user" }, element("p", {}, content)), reply.article);
  transcript.scrollTop = transcript.scrollHeight;
  box.value = "";
  streaming = new AbortController();
  byId("send").textContent = "Stop";
  let failure;
  try {
    await receive(reply, body, streaming.signal);
  } catch (error) {
    if (streaming.signal.aborted) reply.notes.push("stopped");
    else failure = messageOf(error);
  }
  reply.end(failure);
  streaming = undefined;
  byId("send").textContent = "Send";
  if (failure)
    box.value ||= content; // to be sent again
  else history.push({ role: "user", content }, { role: "assistant", content: reply.text });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (streaming) streaming.abort();
  else if (box.value.trim()) send(box.value);
  box.focus();
});

form.addEventListener("keydown", (event) => {
  if (event.key === "Escape") streaming?.abort();
  if (event.key !== "Enter" || event.target !== box || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!streaming) form.requestSubmit();
});

byId("new-chat").addEventListener("click", () => {
  streaming?.abort();
  messages = [];
  transcript.replaceChildren();
  box.focus();
});
