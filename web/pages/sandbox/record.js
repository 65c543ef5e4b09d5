// A sandbox's record: how it is named, and a copy of it that stays fresh.
import { api, hasStatus, operate, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { poll } from "../../lib/live.js";
import { oneLine } from "../../lib/text.js";
import { badge } from "../../ui/parts.js";

/**
 * @typedef {object} Sandbox
 * @property {string} id
 * @property {string | null} name
 * @property {string} state as the API has it, or "deleted"
 * @property {string | null} failure_message
 * @property {string | null} template
 * @property {string | null} runtime
 * @property {{vcpu: number, memory_mib: number, disk_mib: number}} allocated
 * @property {Record<string, string | number | boolean>} metadata
 * @property {import("./policy.js").Policy} network_policy
 * @property {string} created_at
 * @property {string | null} [node_id]
 * @property {string | null} parent_id
 * @property {string | null} snapshot_id
 * @property {string | null} delete_at
 * @property {string | null} idle_timeout
 * @property {string | null} idle_action
 * @property {{at: string, action: string} | null} deadline
 */

const REFRESH_MS = 1500;
const SHORT_ID_LENGTH = 12;
/** @type {Record<string, import("../../ui/parts.js").Tone>} */
const TONES = {
  running: "good",
  paused: "warn",
  suspended: "info",
  stopped: "plain",
  failed: "bad",
};

/** The others lead from one of these to another. */
export const SETTLED_STATES = Object.keys(TONES);

/** As the CLI prints it. @param {string} id */
export function shortId(id) {
  return id.slice(-SHORT_ID_LENGTH);
}

/** @param {Sandbox} sandbox */
export function nameOf({ name, id }) {
  return name?.trim() ? oneLine(name) : shortId(id);
}

/** @param {Sandbox} sandbox */
export function sandboxLink(sandbox) {
  return h("a", { href: path`#/sandboxes/${sandbox.id}`, class: "name" }, nameOf(sandbox));
}

/** @param {Sandbox} sandbox */
export function stateBadge({ state }) {
  return badge(state, TONES[state]);
}

/** Reading the record neither wakes a sandbox nor counts as its use. */
export class LiveSandbox extends EventTarget {
  /** @param {Sandbox} record @param {AbortSignal} signal */
  constructor(record, signal) {
    super();
    this.record = record;
    this.path = path`/v1/sandboxes/${record.id}`;
    // A failure leaves the last record, and the shell says if the server is lost.
    this.refresh = poll(
      signal,
      REFRESH_MS,
      (own) => this.load(own),
      () => {},
    );
  }

  /** @param {AbortSignal} [signal] */
  async load(signal) {
    if (this.record.state === "deleted") return;
    try {
      this.record = await api("GET", this.path, { signal });
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      this.record = { ...this.record, state: "deleted" };
    }
    this.dispatchEvent(new Event("record"));
  }

  /**
   * Asks anew. It goes before each request that the user did not ask for and that would wake the
   * sandbox.
   */
  async isRunning() {
    await this.load();
    return this.record.state === "running";
  }

  /** Runs an operation such as "pause" to its end. @param {string} verb @param {object} [body] */
  async act(verb, body) {
    try {
      await operate("POST", `${this.path}:${verb}`, { body });
    } finally {
      this.refresh();
      this.dispatchEvent(new Event("acted"));
    }
  }

  /**
   * Calls `show` now, and with each new record.
   * @param {AbortSignal} signal
   * @param {(record: Sandbox) => void} show
   */
  watch(signal, show) {
    this.addEventListener("record", () => show(this.record), { signal });
    show(this.record);
  }
}
