// The client of the management API.
//
//   const key = await api("POST", path`/admin/api/v1/orgs/${org}/api-keys`, { body: { name } });
//   await operate("POST", path`/v1/sandboxes/${id}:pause`);       // also waits for the operation
//   const templates = await listAll("/v1/templates", { signal });
//
// Every failure is an ApiError, whose message can be shown. Give a page's `signal` to what it
// reads, and not to what it changes. A lost server and an ended login are announced on
// `connection`, so pages need not handle them.
import { storedToken } from "./session.js";

/**
 * @typedef {Record<string, string | number | boolean | null | undefined>} Query Empty values are
 *   left out.
 */
/**
 * @typedef {object} Options
 * @property {Query} [query]
 * @property {unknown} [body] sent as JSON, unless it is a Blob
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 */

const MAX_LISTED = 1000;
const MAX_ATTEMPTS = 3;
// A browser has six connections to a host, so no request should hold one for long.
const WAIT = { Prefer: "wait=20" };

/** Has the events `lost`, `reached` and `unauthorized`. */
export const connection = new EventTarget();

export class ApiError extends Error {
  /**
   * @param {number} status 0 without an answer
   * @param {string} code
   * @param {string} message
   * @param {Record<string, string>} details
   */
  constructor(status, code, message, details = {}) {
    super(message);
    this.status = status;
    this.code = code;
    this.details = details;
  }
}

/** @param {unknown} error @param {number} status */
export function hasStatus(error, status) {
  return error instanceof ApiError && error.status === status;
}

/** The error's message as a sentence. @param {unknown} error */
export function explain(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text
    .replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase())
    .replace(/(?<![.?!])$/, ".");
}

/**
 * A template tag that escapes each value as one segment.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} values
 */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** @param {string} target @param {Query} query */
export function withQuery(target, query) {
  const pairs = Object.entries(query)
    .filter(([, value]) => value !== undefined && value !== null && value !== "")
    .map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`);
  return pairs.length ? `${target}?${pairs.join("&")}` : target;
}

/** Not randomUUID, which a page on plain HTTP lacks. */
export function idempotencyKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/**
 * Resolves early if `signal` aborts.
 * @param {number} milliseconds
 * @param {AbortSignal} [signal]
 * @returns {Promise<void>}
 */
export function sleep(milliseconds, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : milliseconds);
    signal?.addEventListener("abort", end);
  });
}

/** @param {Response} response */
async function refusal(response) {
  /** @type {{code?: string, message?: string, details?: {key: string, value: string}[]}} */
  const body = (await response.json().catch(() => null)) ?? {};
  const details = Object.fromEntries((body.details ?? []).map(({ key, value }) => [key, value]));
  const message = body.message ?? `the server answered with status ${response.status}`;
  return new ApiError(response.status, body.code ?? "unknown", message, details);
}

/**
 * For the headers or the raw body of a successful answer.
 * @param {string} method
 * @param {string} target
 * @param {Options} options
 */
export async function request(method, target, { query = {}, body, headers = {}, signal } = {}) {
  const token = storedToken();
  const isJson = body !== undefined && !(body instanceof Blob);
  let response;
  try {
    response = await fetch(withQuery(target, query), {
      method,
      signal,
      cache: "no-store",
      credentials: "omit",
      body: isJson ? JSON.stringify(body) : body,
      headers: {
        ...(token && { Authorization: `Bearer ${token}` }),
        ...(isJson && { "Content-Type": "application/json" }),
        ...(method !== "GET" && { "Idempotency-Key": idempotencyKey() }),
        ...headers,
      },
    });
  } catch {
    signal?.throwIfAborted();
    connection.dispatchEvent(new Event("lost"));
    throw new ApiError(0, "unreachable", "the server does not answer");
  }
  connection.dispatchEvent(new Event("reached"));
  if (response.ok) return response;
  if (
    response.status === 401 &&
    token &&
    token === storedToken() &&
    !headers.Authorization &&
    target !== "/auth/v1/sessions"
  ) {
    connection.dispatchEvent(new Event("unauthorized"));
  }
  throw await refusal(response);
}

/**
 * The answer's JSON, or null for a 204.
 * @param {string} method
 * @param {string} target
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export async function api(method, target, options) {
  const response = await request(method, target, options);
  return response.status === 204 ? null : response.json();
}

/**
 * Repeats a request that got no answer, which its key makes safe.
 * @param {string} method
 * @param {string} target
 * @param {Options} options
 */
async function insist(method, target, options) {
  const headers = { ...WAIT, "Idempotency-Key": idempotencyKey(), ...options.headers };
  for (let attempt = 1; ; attempt++) {
    try {
      return await api(method, target, { ...options, headers });
    } catch (error) {
      if (attempt === MAX_ATTEMPTS || !hasStatus(error, 0)) throw error;
      await sleep(1000 * attempt, options.signal);
    }
  }
}

/**
 * For a route that answers 202: resolves once its operation has succeeded, and throws if it has
 * not.
 * @param {string} method @param {string} target @param {Options} [options]
 * @returns {Promise<{sandbox_id: string, operation: {result: any}}>}
 */
export async function operate(method, target, options = {}) {
  const accepted = await insist(method, target, options);
  let operation = accepted.operation;
  while (!operation || operation.state === "queued" || operation.state === "running") {
    operation = await insist("GET", path`/v1/operations/${accepted.operation_id}`, {
      signal: options.signal,
    });
  }
  if (operation.state === "succeeded") return { ...accepted, operation };
  const message = operation.terminal_error?.message ?? `the operation was ${operation.state}`;
  throw new ApiError(202, operation.terminal_error_code ?? operation.state, message);
}

/**
 * The first 1000 items of a paged route.
 * @param {string} target
 * @param {Options} [options]
 * @returns {Promise<any[]>}
 */
export async function listAll(target, options = {}) {
  const items = [];
  let cursor = null;
  do {
    const page = await api("GET", target, {
      ...options,
      query: { ...options.query, cursor, limit: MAX_LISTED },
    });
    items.push(...page.data);
    cursor = page.next_cursor;
  } while (cursor && items.length < MAX_LISTED);
  return items.slice(0, MAX_LISTED);
}
