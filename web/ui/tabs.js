// A row of tabs over one panel. The arrow keys, Home and End move along the row.
import { fill, h } from "../lib/dom.js";

/**
 * @typedef {object} Tab
 * @property {string} name
 * @property {string} title
 * @property {(signal: AbortSignal) => import("../lib/dom.js").Child} show its signal aborts when
 *   another tab is chosen
 */

/**
 * @param {AbortSignal} signal
 * @param {Tab[]} list
 * @param {string | null} first
 * @param {(name: string) => void} onChoice
 */
export function tabs(signal, list, first, onChoice) {
  const panel = h("div", { id: "panel", role: "tabpanel", class: "stack" });
  const buttons = list.map(({ name, title }, at) =>
    h(
      "button",
      { id: `tab-${name}`, role: "tab", "aria-controls": "panel", onclick: () => choose(at) },
      title,
    ),
  );
  let chosen = -1;
  let shown = new AbortController();

  /** @param {number} wanted */
  function choose(wanted) {
    if (wanted === chosen) return;
    chosen = wanted;
    shown.abort();
    shown = new AbortController();
    buttons.forEach((button, at) => {
      button.ariaSelected = String(at === chosen);
      button.tabIndex = at === chosen ? 0 : -1;
    });
    panel.setAttribute("aria-labelledby", buttons[chosen].id);
    fill(panel, list[chosen].show(shown.signal));
    onChoice(list[chosen].name);
  }

  /** @param {KeyboardEvent} event */
  function move(event) {
    const wanted = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: -1 }[event.key];
    if (wanted === undefined || event.altKey) return;
    event.preventDefault();
    choose((wanted + list.length) % list.length);
    buttons[chosen].focus();
  }

  signal.addEventListener("abort", () => shown.abort());
  choose(
    Math.max(
      0,
      list.findIndex(({ name }) => name === first),
    ),
  );
  return [h("div", { class: "tabs", role: "tablist", onkeydown: move }, buttons), panel];
}
