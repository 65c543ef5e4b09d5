// Brief news in a corner: toast("Key revoked."), or toastError(error), which stays until it is
// dismissed.
import { explain } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { icon } from "./icons.js";

const MAX_TOASTS = 4;
const SHOWN_MS = 5000;

/** @param {string} text @param {string} tone */
function add(text, tone) {
  const dismiss = h(
    "button",
    { class: "quiet", "aria-label": "Dismiss", onclick: () => note.remove() },
    icon("close"),
  );
  /** @type {HTMLElement} */
  const note = h("div", { class: `toast ${tone}` }, h("span", null, text), dismiss);
  const corner = document.getElementById("toasts");
  corner?.append(note);
  if (corner && corner.childElementCount > MAX_TOASTS) corner.firstElementChild?.remove();
  return note;
}

/** @param {string} text */
export function toast(text) {
  const note = add(text, "good");
  setTimeout(() => note.remove(), SHOWN_MS);
}

/** @param {unknown} error */
export function toastError(error) {
  add(explain(error), "bad");
}
