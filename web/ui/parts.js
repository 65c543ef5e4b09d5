// The small parts that pages share. Useful classes: muted, mono, row (side by side), stack,
// columns, padded, log (on a pre).
import { explain } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fullTime, relativeTime } from "../lib/format.js";
import { icon } from "./icons.js";
import { toast, toastError } from "./toast.js";

/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {"good" | "warn" | "bad" | "info" | "plain"} Tone */

/** @param {Child} title @param {Child} [about] @param {Child[]} actions */
export function pageHeader(title, about, ...actions) {
  return h(
    "header",
    { class: "page-header" },
    h("div", null, h("h1", null, title), about && h("p", { class: "muted" }, about)),
    h("div", { class: "row" }, actions),
  );
}

/** The link back, for a page's title. @param {string} href @param {string} text */
export const parentLink = (href, text) => h("a", { class: "parent", href }, text);

/** @param {string} title @param {Child} content @param {Child[]} actions */
export function card(title, content, ...actions) {
  const header = h("header", null, h("h2", null, title), h("div", { class: "row" }, actions));
  return h("section", { class: "card", "aria-label": title }, header, content);
}

/**
 * While an async `action` runs, the button shows that and ignores clicks. What it throws becomes a
 * toast.
 * @param {Child} label @param {() => unknown} action
 * @param {import("../lib/dom.js").Attributes} [attributes] classes: primary, danger, quiet, small
 */
export function button(label, action, attributes = {}) {
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", () => whileBusy(element, action).catch(toastError));
  return element;
}

/**
 * Not `disabled`, which would take the focus away.
 * @param {HTMLElement} control
 * @param {() => unknown} action
 */
export async function whileBusy(control, action) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true";
  try {
    await action();
  } finally {
    control.ariaDisabled = null;
  }
}

/** @param {string} text @param {Tone} [tone] */
export function badge(text, tone = "plain") {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {Tone} tone @param {Child[]} content */
export function notice(tone, ...content) {
  return h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, content);
}

/** @param {unknown} error */
export function errorNotice(error) {
  return notice("bad", explain(error));
}

export function loading() {
  return h("p", { class: "loading", role: "status" }, "Loading…");
}

/**
 * `steps` teach what to do next: a button, a command.
 * @param {import("./icons.js").IconName} name
 * @param {string} title
 * @param {Child} text
 * @param {Child[]} steps
 */
export function emptyState(name, title, text, ...steps) {
  return h(
    "div",
    { class: "empty" },
    icon(name),
    h("h3", null, title),
    h("p", { class: "muted" }, text),
    steps,
  );
}

/** A command or a token, with a button that copies it. @param {string} text */
export function copyable(text) {
  const code = h("code", null, text);
  async function copy() {
    getSelection()?.selectAllChildren(code);
    // A page on plain HTTP has no clipboard, unless it is on loopback.
    if (!navigator.clipboard) return toast("Selected. Press Ctrl+C to copy it.");
    await navigator.clipboard.writeText(text);
    toast("Copied.");
  }
  return h(
    "div",
    { class: "copyable" },
    code,
    button(icon("copy"), copy, { class: "quiet", "aria-label": "Copy" }),
  );
}

/**
 * "5 min ago", with the full time as a tooltip.
 * @param {string | null | undefined} time
 * @param {string} [otherwise]
 */
export function when(time, otherwise = "—") {
  if (!time) return h("span", { class: "muted" }, otherwise);
  return h("time", { datetime: time, title: fullTime(time) }, relativeTime(time));
}

/** Names and values; a pair without a value is left out. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const shown = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl",
    { class: "facts" },
    shown.map(([name, value]) => [h("dt", null, name), h("dd", null, value)]),
  );
}

/**
 * A button in a table's row. Its name for screen readers says which row.
 * @param {string} verb
 * @param {string} subject
 * @param {() => unknown} action
 * @param {"danger" | ""} [tone]
 */
export function rowAction(verb, subject, action, tone = "") {
  return button(verb, action, { class: `small ${tone}`, "aria-label": `${verb} ${subject}` });
}
