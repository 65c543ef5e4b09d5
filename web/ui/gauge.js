// A part of a whole, in words and as a bar.
import { h } from "../lib/dom.js";

/** @param {number} value @param {number} max @param {string} text */
export function gauge(value, max, text) {
  return h(
    "div",
    { class: "gauge" },
    text,
    h("progress", { value, max: max || 1, "aria-hidden": "true" }),
  );
}
