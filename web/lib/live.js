// Keeps data fresh until a signal aborts, and rests while the browser's tab is hidden.
//
//   const refresh = poll(page.signal, 2000, async (signal) => show(await api("GET", target, { signal })), showError);
//   follow(page.signal, target, (type, data) => …, showError);     // server-sent events
import { ApiError, request, sleep } from "./api.js";

const RECONNECT_MS = 2000;
const MAX_EVENT_LENGTH = 1 << 20;

/** @param {AbortSignal} signal */
async function untilVisible(signal) {
  while (document.hidden && !signal.aborted) await sleep(500, signal);
}

/**
 * Runs `step` now and then `every` milliseconds after each end, or only on demand if that is 0.
 * Returns a function that drops the step under way and starts another.
 * @param {AbortSignal} signal @param {number} every
 * @param {(signal: AbortSignal) => Promise<void>} step @param {(error: unknown) => void} onError
 */
export function poll(signal, every, step, onError) {
  let current = new AbortController();
  signal.addEventListener("abort", () => current.abort());

  /** @param {AbortSignal} own */
  async function loop(own) {
    while (!own.aborted) {
      await step(own).catch((error) => own.aborted || onError(error));
      if (!every) return;
      await sleep(every, own);
      await untilVisible(own);
    }
  }

  function refresh() {
    current.abort();
    current = new AbortController();
    if (!signal.aborted) void loop(current.signal);
  }
  refresh();
  return refresh;
}

/**
 * @param {Response} response
 * @returns {AsyncGenerator<Record<string, string>>} each event's fields
 */
async function* readEvents(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  while (reader && unread.length < MAX_EVENT_LENGTH) {
    const { done, value } = await reader.read();
    if (done) return;
    const events = (unread + value).split("\n\n");
    unread = events.pop() ?? "";
    for (const event of events) {
      yield Object.fromEntries(
        [...event.matchAll(/(?:^|\n)(\w+): ?([^\n]*)/g)].map(([, name, text]) => [name, text]),
      );
    }
  }
}

/**
 * Follows a stream whose events each hold a line of JSON, and resumes it after a break. `onState`
 * gets null whenever the stream opens, and the error whenever the server refuses it.
 * @param {AbortSignal} signal @param {string} target
 * @param {(type: string, data: any) => void} onEvent @param {(error: unknown) => void} onState
 */
export function follow(signal, target, onEvent, onState) {
  /** @type {Record<string, string>} */
  const headers = { Accept: "text/event-stream" };
  const reconnect = poll(
    signal,
    RECONNECT_MS,
    async (own) => {
      await untilVisible(own);
      const response = await request("GET", target, { headers, signal: own });
      onState(null);
      for await (const { id, event, data } of readEvents(response)) {
        if (id) headers["Last-Event-ID"] = id;
        if (data) onEvent(event ?? "message", JSON.parse(data));
      }
    },
    (error) => error instanceof ApiError && onState(error),
  );
  // Hidden tabs would otherwise use up the browser's six connections to this host.
  document.addEventListener("visibilitychange", reconnect, { signal });
}
