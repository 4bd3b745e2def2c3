// The frame: which view shows, whose key is used, and the polling that keeps the view fresh.

import { isAboutTheKey, Refusal, roleOf, savedKey, saveKey } from "./api.js";
import { byId, find, messageOf, valuesOf } from "./dom.js";
import { keys } from "./keys.js";
import { overview } from "./overview.js";
import { playground } from "./playground.js";
import { requests } from "./requests.js";
import { usage } from "./usage.js";

const views = new Map(Object.entries({ overview, playground, requests, keys, usage }));
const RETRY_MS = 2000;

/** @type {import("./api.js").Role | undefined} */
let role;
let timer = 0;
let turn = 0; // counts refreshes, so that one which was overtaken does not go on polling

function viewName() {
  const name = location.hash.slice(1);
  return views.has(name) || name === "sign-in" ? name : "overview";
}

/** @param {string} id */
function showSection(id) {
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== id;
  document.title = `${find(`#${id} h1`, HTMLElement).textContent} · hotseat`;
}

/** @param {string} reason */
function askForKey(reason) {
  byId("sign-in-reason").textContent = reason;
  showSection("sign-in");
  find("#sign-in input", HTMLInputElement).focus();
}

/** @returns {Promise<number | undefined>} when to refresh again, if ever */
async function showView() {
  if (viewName() !== "sign-in") role ??= await roleOf(savedKey());
  const view = views.get(viewName());
  if (!role || !view || view.roles?.includes(role) === false) {
    askForKey(view ? "This page needs an admin key." : "An admin key opens every page; any other, the models and the playground.");
    return undefined;
  }
  showSection(viewName());
  await view.refresh(role);
  return view.everyMs;
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  let trouble = "";
  let delay;
  try {
    delay = await showView();
  } catch (error) {
    if (isAboutTheKey(error)) {
      role = undefined;
      const unasked = error instanceof Refusal && error.status === 401 && !savedKey();
      askForKey(unasked ? "This server needs an API key." : `The server refused: ${messageOf(error)}`);
    } else {
      trouble = error instanceof Refusal ? `The server says: ${error.message}` : `The server does not answer (${messageOf(error)}).`;
      delay = RETRY_MS;
    }
  }
  if (mine !== turn) return;
  byId("offline").textContent = trouble;
  // A tab that nobody is looking at must not keep an idle server awake.
  if (delay && !document.hidden) timer = setTimeout(refresh, delay);
}

function navigate() {
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#${viewName()}` ? "page" : null;
  }
  byId("failure").textContent = "";
  refresh();
}

/**
 * Starts afresh, so that nothing of one key's stays on the page for the next.
 * @param {string} key
 */
function useKey(key) {
  saveKey(key);
  if (viewName() === "sign-in") history.replaceState(null, "", "#overview");
  location.reload();
}

const signIn = find("#sign-in form", HTMLFormElement);
signIn.addEventListener("submit", async (event) => {
  event.preventDefault();
  const key = valuesOf(signIn)("key").trim();
  try {
    if (!/^[ -~]+$/.test(key)) throw new Error("A key has only ASCII letters, digits and punctuation.");
    await roleOf(key);
    useKey(key);
  } catch (error) {
    const unknown = error instanceof Refusal && error.status === 401;
    byId("sign-in-failure").textContent = unknown ? "That key is unknown, expired or revoked." : messageOf(error);
  }
});

if (savedKey()) byId("account").textContent = "Sign out";
byId("account").addEventListener("click", () => (savedKey() ? useKey("") : location.assign("#sign-in")));

const theme = find("#theme", HTMLSelectElement);
theme.value = localStorage.getItem("hotseat.theme") ?? "";
document.documentElement.dataset.theme = theme.value;
theme.addEventListener("change", () => {
  document.documentElement.dataset.theme = theme.value;
  localStorage.setItem("hotseat.theme", theme.value);
});

addEventListener("hashchange", () => {
  navigate();
  document.querySelector("section:not([hidden], #sign-in)")?.querySelector("h1")?.focus();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
navigate();
