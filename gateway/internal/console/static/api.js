// Calling the gateway. Paths are relative, so the console also works under a proxy's prefix.

const KEY = "hotseat.key";

export const savedKey = () => sessionStorage.getItem(KEY) ?? "";

/** @param {string} key or "" to forget it */
export const saveKey = (key) => (key ? sessionStorage.setItem(KEY, key) : sessionStorage.removeItem(KEY));

/** A Refusal is an answer of the gateway's, as opposed to a failure to reach it. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const isAboutTheKey = (error) => error instanceof Refusal && (error.status === 401 || error.status === 403);

/**
 * @param {string} path
 * @param {{method?: string, body?: object, signal?: AbortSignal, key?: string}} [options]
 */
export async function call(path, { body, method = body ? "POST" : "GET", signal, key = savedKey() } = {}) {
  const headers = new Headers(key ? { Authorization: `Bearer ${key}` } : {});
  if (body) headers.set("Content-Type", "application/json");
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), signal, cache: "no-store" });
  if (response.ok) return response;
  const answer = await response.json().catch(() => null); // a proxy's error is not JSON
  throw new Refusal(response.status, answer?.error?.message ?? `the server answered with status ${response.status}`);
}

/**
 * Reads a route that answers at once. The time limit keeps a lost request from stopping the polling.
 * @param {string} path
 */
export const read = (path) => call(path, { signal: AbortSignal.timeout(15e3) });

/**
 * @template T
 * @param {string} path
 * @returns {Promise<T[]>}
 */
export const list = async (path) => (await (await read(path)).json()).data;

/**
 * Yields the server-sent events of a stream, and throws if it fails or is cut short.
 * @param {Response} response
 */
export async function* events(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const part = await reader?.read();
    if (!part || part.done) throw new Error("the connection closed before the reply ended");
    const lines = (rest + part.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      const event = JSON.parse(data);
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
}

/**
 * What the caller may do: an admin everything, a local caller of a server with no keys all but /admin/, and a user
 * only use models.
 * @typedef {"admin" | "local" | "user"} Role
 */

/**
 * @param {string} key
 * @returns {Promise<Role>} and throws if the key opens nothing
 */
export async function roleOf(key) {
  /** @param {string} path */
  const opens = (path) =>
    call(path, { key }).then(
      () => true,
      (error) => (isAboutTheKey(error) ? false : Promise.reject(error)),
    );
  await call("v1/models", { key });
  if (await opens("admin/status")) return "admin";
  return (await opens("console/status")) ? "local" : "user";
}

/**
 * An entry of /v1/models.
 * @typedef {object} Model
 * @property {string} id
 * @property {{value: string, error?: string}} status
 * @property {number} context_length
 * @property {number} memory
 * @property {boolean} pinned
 * @property {{architecture: string}} meta
 */

/**
 * A View is one of the console's pages.
 * @typedef {object} View
 * @property {(role: Role) => Promise<void>} refresh
 * @property {number} everyMs
 * @property {Role[]} [roles] who may see it, if not all
 */
