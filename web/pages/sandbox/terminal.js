// The terminal tab. An open shell keeps the sandbox from idling, so it takes a click to open one.
import { fill, h, update } from "../../lib/dom.js";
import { button, copyable, emptyState, notice } from "../../ui/parts.js";
import { openTerminal } from "../../xterm.js";
import { notRunning } from "./actions.js";
import { shortId } from "./record.js";
import { hasShell, Shell } from "./shell.js";

/** @typedef {import("./record.js").LiveSandbox} LiveSandbox */

// Dark in both themes, as programs choose their colours for that. The background is also in
// sandbox.css.
const THEME = {
  background: "#0c1015",
  foreground: "#dde3ea",
  cursor: "#52d1c0",
  selectionBackground: "#52d1c055",
  red: "#ff8078",
  green: "#66d490",
  yellow: "#eebb5c",
  blue: "#7aa9ff",
  magenta: "#d69cf5",
  cyan: "#52d1c0",
  brightBlack: "#808b99",
};

/** @param {KeyboardEvent} event */
function isLeaveKey(event) {
  return event.key === "Escape" && event.shiftKey;
}

class TerminalTab {
  element = h("section", { class: "card", "aria-label": "Terminal" });
  isOpen = false;
  /** Why the last shell ended. */
  farewell = "";

  /** @param {LiveSandbox} sandbox @param {AbortSignal} signal */
  constructor(sandbox, signal) {
    this.sandbox = sandbox;
    this.signal = signal;
    sandbox.watch(signal, () => this.isOpen || this.invite());
  }

  invite() {
    const { id, state } = this.sandbox.record;
    const invitation = () =>
      emptyState(
        "terminal",
        "A shell in this sandbox",
        "While it is open here, the sandbox counts as in use and does not idle.",
        button(hasShell(id) ? "Rejoin your shell" : "Open a shell", () => this.open(), {
          class: "primary",
        }),
        copyable(`airlock shell ${shortId(id)}`),
      );
    update(
      this.element,
      this.farewell && notice("plain", this.farewell),
      state === "running" ? invitation() : notRunning(this.sandbox, "terminal", "open a shell"),
    );
  }

  async open() {
    const status = h("span", { role: "status", "aria-label": "Connection" });
    const closer = button("End shell", () => shell?.kill(), { class: "small" });
    const hint = h(
      "small",
      { class: "muted" },
      h("kbd", null, "Shift"),
      " + ",
      h("kbd", null, "Esc"),
      " leaves the terminal",
    );
    const screen = h("div");
    /** @param {KeyboardEvent} event */
    function leave(event) {
      if (!isLeaveKey(event)) return;
      event.preventDefault();
      closer.focus();
    }
    /** @type {Shell | undefined} */
    let shell;
    /** @type {import("../../xterm.js").Terminal | undefined} */
    let terminal;
    const resizes = new ResizeObserver(() => terminal?.fit());
    const open = new AbortController();
    let trouble = "Connecting…";
    const showStatus = () => {
      const { state } = this.sandbox.record;
      update(
        status,
        state === "running"
          ? trouble || "Connected"
          : `The sandbox is ${state}. The shell goes on when it runs.`,
      );
    };
    this.sandbox.watch(open.signal, showStatus);
    this.isOpen = true;
    this.farewell = "";
    fill(
      this.element,
      h("header", null, status, h("div", { class: "row" }, hint, closer)),
      h("div", { class: "screen", onkeydown: leave }, screen),
    );
    try {
      terminal = await openTerminal(screen, {
        theme: THEME,
        fontFamily: getComputedStyle(screen).getPropertyValue("--mono"),
        label: "Terminal. Shift and Escape leaves it.",
        filterKey: (event) => !isLeaveKey(event),
      });
      resizes.observe(screen);
      terminal.focus();
      shell = new Shell(this.sandbox, terminal, (text) => {
        trouble = text;
        showStatus();
      });
      this.farewell = await shell.run(this.signal);
    } finally {
      this.isOpen = false;
      this.invite();
      open.abort();
      resizes.disconnect();
      terminal?.dispose();
    }
  }
}

/**
 * The shell stays open while other tabs are shown.
 * @param {LiveSandbox} sandbox
 * @param {AbortSignal} signal
 */
export function terminalTab(sandbox, signal) {
  const { element } = new TerminalTab(sandbox, signal);
  return () => element;
}
