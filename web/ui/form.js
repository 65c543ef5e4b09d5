// Labelled fields, and a form that shows why it was refused.
//
//   field("Name", input("name", { required: true }), "A hint below it.")
//   field("Role", select("role", [["member", "Member"], ["read_only", "Read-only"]]))
import { fill, h } from "../lib/dom.js";
import { errorNotice, whileBusy } from "./parts.js";

/** @typedef {import("../lib/dom.js").Attributes} Attributes */
/** @typedef {import("../lib/dom.js").Child} Child */
/**
 * @typedef {Record<string, string>} Values By the controls' names. A checkbox is absent unless it
 *   is checked.
 */

const LITERAL = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
let fieldCount = 0;

/** @param {string} name @param {Attributes} [attributes] */
export function input(name, attributes) {
  return h("input", { name, type: "text", ...LITERAL, ...attributes });
}

/** @param {string} name @param {Attributes} [attributes] */
export function textarea(name, attributes) {
  return h("textarea", { name, rows: 3, ...LITERAL, ...attributes });
}

/**
 * @param {string} name
 * @param {[value: string, label: string][]} options
 * @param {string} [chosen]
 * @param {Attributes} [attributes]
 */
export function select(name, options, chosen, attributes) {
  const choices = options.map(([value, label]) =>
    h("option", { value, selected: value === chosen }, label),
  );
  return h("select", { name, ...attributes }, choices);
}

/** @param {string} name @param {string} label @param {boolean} [checked] */
export function checkbox(name, label, checked) {
  return h("label", { class: "checkbox" }, h("input", { type: "checkbox", name, checked }), label);
}

/** @param {string} label @param {HTMLElement} control @param {Child} [hint] */
export function field(label, control, hint) {
  control.id = `field-${++fieldCount}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div",
    { class: "field" },
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id: `${control.id}-hint`, class: "muted" }, hint),
  );
}

/**
 * What `submit` throws is shown above the buttons.
 * @param {Child} fields
 * @param {HTMLElement} send
 * @param {(values: Values) => unknown} submit
 * @param {Child} [cancel]
 */
export function form(fields, send, submit, cancel) {
  const problem = h("div", { class: "problem" });
  const element = h(
    "form",
    { class: "stack" },
    fields,
    problem,
    h("footer", { class: "row" }, cancel, send),
  );
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    fill(problem);
    const values = /** @type {Values} */ (Object.fromEntries(new FormData(element)));
    whileBusy(send, () => submit(values)).catch((error) => fill(problem, errorNotice(error)));
  });
  return element;
}
