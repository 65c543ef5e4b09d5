// A shell in a sandbox, over the data plane's WebSocket. It outlasts a broken connection, a suspend
// and a reload.
import { api, ApiError, explain, idempotencyKey, path, sleep } from "../../lib/api.js";
import { session } from "../../lib/session.js";

/** @typedef {import("./record.js").LiveSandbox} LiveSandbox */
/** @typedef {import("../../xterm.js").Terminal} Terminal */
/**
 * @typedef {object} Outcome
 * @property {boolean} ended
 * @property {string} why
 * @property {boolean} [refused] the data plane has answered, but not let the shell in
 * @property {boolean} [waiting] nothing was tried, as the sandbox does not run
 */

// The same login shell as `airlock shell` runs.
const LOGIN_SHELL =
  "SHELL=$(command -v bash) || SHELL=/bin/sh; export SHELL; " +
  '[ -r /etc/profile.d/00-airlock-path.sh ] && export AIRLOCK_LOGIN_PATH="$PATH"; exec "$SHELL" -l';
const REQUEST = { command: ["/bin/sh", "-c", LOGIN_SHELL], env: { TERM: "xterm-256color" } };
const RETRY_MS = 1500;
const MAX_RETRY_MS = 10000;
// In a row, without reaching the process. Each counts as use of the sandbox.
const MAX_ATTEMPTS = 8;
const INPUT_FRAME_SIZE = 16 * 1024;
const MAX_UNACCEPTED_SIZE = 2 ** 20;
const REPLAY_MS = 300;
const ESCAPE = 0x1b;
const RESET = "\x1bc";

/** @param {string} sandboxId */
function storageKey(sandboxId) {
  return `airlock.shell.${sandboxId}`;
}

/** Whether this browser tab has left a shell there. @param {string} sandboxId */
export function hasShell(sandboxId) {
  return sessionStorage.getItem(storageKey(sandboxId)) !== null;
}

/** @param {string} target */
function socketAddress(target) {
  const { data_plane_url, data_plane_port } = session.info;
  const base = data_plane_url ?? `${location.protocol}//${location.hostname}:${data_plane_port}`;
  return base.replace(/^http/, "ws").replace(/\/$/, "") + target;
}

export class Shell {
  /** @type {WebSocket | null} Set while the process can be spoken to. */
  socket = null;
  /**
   * Bytes of input. Each frame's `seq` is the count up to its end, so its answer says how much the
   * guest has taken.
   */
  input = { sent: 0, accepted: 0 };
  replayedAt = -Infinity;
  failures = 0;
  processId = "";

  /**
   * @param {LiveSandbox} sandbox
   * @param {Terminal} terminal
   * @param {(status: string) => void} report
   */
  constructor(sandbox, terminal, report) {
    this.sandbox = sandbox;
    this.terminal = terminal;
    this.report = report;
    const saved = sessionStorage.getItem(storageKey(sandbox.record.id));
    /**
     * The key gives the same session again, with a new token. `seen` is the last output shown.
     * @type {{key: string, seen: number}}
     */
    this.place = saved ? JSON.parse(saved) : { key: idempotencyKey(), seen: 0 };
    terminal.onData((bytes) => this.type(bytes));
    terminal.onResize((size) => this.send({ type: "resize", ...size }));
  }

  /**
   * Resolves to why the shell has ended or is out of reach, or to "" once `signal` aborts, which
   * leaves it running.
   * @param {AbortSignal} signal
   */
  async run(signal) {
    const name = storageKey(this.sandbox.record.id);
    const save = () => sessionStorage.setItem(name, JSON.stringify(this.place));
    addEventListener("pagehide", save);
    try {
      while (!signal.aborted) {
        /** @type {Outcome} */
        const { ended, why, refused, waiting } = await this.connect(signal).catch((error) => ({
          ended: isFinal(error),
          why: explain(error),
        }));
        this.failures = waiting ? 0 : this.failures + 1;
        const givesUp = this.failures >= MAX_ATTEMPTS;
        // A shell that is only out of reach can be rejoined later.
        if (ended || (givesUp && refused)) sessionStorage.removeItem(name);
        else save();
        if (ended) return why;
        if (givesUp) return `Gave up after ${MAX_ATTEMPTS} attempts. ${why}`;
        this.report(waiting ? why : `${why} Trying again…`);
        const delay = RETRY_MS * 2 ** Math.max(this.failures - 1, 0);
        await sleep(Math.min(delay, MAX_RETRY_MS), signal);
      }
      return "";
    } finally {
      removeEventListener("pagehide", save);
    }
  }

  /** @param {AbortSignal} signal @returns {Promise<Outcome>} */
  async connect(signal) {
    if (!(await this.sandbox.isRunning())) {
      const { state } = this.sandbox.record;
      if (state === "stopped" || state === "failed")
        return { ended: true, why: "The shell ended with the sandbox's VM." };
      return { ended: false, waiting: true, why: "Waiting for the sandbox to run…" };
    }
    const headers = { "Idempotency-Key": this.place.key };
    const { id, attach } = await api("POST", `${this.sandbox.path}/terminal-sessions`, {
      body: REQUEST,
      headers,
      signal,
    });
    if (!attach) return { ended: true, why: "The shell's session has ended." };
    this.processId = id;
    const socket = new WebSocket(socketAddress(attach.url));
    const outcome = { ended: false, why: "The connection has closed." };
    const leave = () => socket.close();
    signal.addEventListener("abort", leave);
    socket.onopen = () => socket.send(JSON.stringify({ type: "attach", token: attach.token }));
    socket.onmessage = ({ data }) => this.hear(socket, JSON.parse(data), outcome);
    socket.onerror = () =>
      (outcome.why =
        `The data plane at ${new URL(socket.url).host} does not answer. ` +
        "A tunnel or a proxy must forward that port too.");
    await new Promise((resolve) => (socket.onclose = resolve));
    signal.removeEventListener("abort", leave);
    this.socket = null;
    return outcome;
  }

  /** @param {WebSocket} socket @param {any} event @param {Outcome} outcome */
  hear(socket, event, outcome) {
    switch (event.type) {
      case "process_started":
        if (this.socket) break;
        this.socket = socket;
        this.input = { sent: 0, accepted: 0 };
        this.failures = 0;
        // Each connection starts at the oldest output that the guest still has.
        this.terminal.write(RESET);
        this.send({ type: "resize", ...this.terminal.size });
        this.report("");
        break;
      case "backend_reconnected":
        // A rollback takes back the count of output, and the size.
        this.place.seen = 0;
        this.send({ type: "resize", ...this.terminal.size });
        break;
      case "stdout":
        if (event.seq <= this.place.seen) this.replayedAt = performance.now();
        else this.place.seen = event.seq;
        this.terminal.write(Uint8Array.from(atob(event.data_base64), (byte) => byte.charCodeAt(0)));
        break;
      case "input_accepted":
        this.input.accepted = event.seq;
        break;
      case "process_exited":
        Object.assign(outcome, {
          ended: true,
          why: `The shell ended with status ${event.exit_code}.`,
        });
        break;
      case "error":
        if (outcome.ended) break;
        outcome.why = explain(event.message);
        outcome.refused = !this.socket;
        outcome.ended =
          !this.socket &&
          !event.retryable &&
          event.code !== "session_already_attached" &&
          !event.details?.some(isAboutState);
        break;
      case "closed":
        if (event.reason === "revoked")
          Object.assign(outcome, { ended: true, why: "The shell's session was revoked." });
    }
  }

  /** @param {object} frame */
  send(frame) {
    if (this.socket?.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify(frame));
  }

  /** @param {Uint8Array} bytes */
  type(bytes) {
    // The terminal also answers the queries in replayed output, which nobody awaits any more.
    if (!this.socket || (bytes[0] === ESCAPE && performance.now() - this.replayedAt < REPLAY_MS))
      return;
    if (this.input.sent - this.input.accepted + bytes.length > MAX_UNACCEPTED_SIZE) {
      return this.terminal.write(
        "\r\n[Input was dropped: at most 1 MiB can wait for the sandbox.]\r\n",
      );
    }
    for (let at = 0; at < bytes.length; at += INPUT_FRAME_SIZE) {
      const piece = bytes.subarray(at, at + INPUT_FRAME_SIZE);
      this.input.sent += piece.length;
      this.send({
        type: "input",
        seq: this.input.sent,
        data_base64: btoa(String.fromCharCode(...piece)),
      });
    }
  }

  /** Ends the shell and all that it has started. */
  async kill() {
    await api("POST", this.sandbox.path + path`/processes/${this.processId}:kill`);
  }
}

/**
 * Whether a request for the session would fail again. A 409 that names a state is about the
 * sandbox, which may run again; any other says that the session has ended.
 * @param {unknown} error
 */
function isFinal(error) {
  if (!(error instanceof ApiError)) return false;
  return error.status === 409 ? !error.details.state : [400, 403, 404, 412].includes(error.status);
}

/** @param {{key: string}} detail */
function isAboutState({ key }) {
  return key === "state";
}
