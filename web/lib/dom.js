// Builds elements. A string only ever becomes a text node, so nothing that is shown can be markup.
//
//   h("a", { href: "#/keys", class: "button" }, "Keys")
//   h("button", { onclick: save, disabled: busy }, isNew && "New ", "key")
//
// Attributes: `on…` adds a listener, true sets an empty one, and false, null and undefined set
// none. The content security policy forbids `style`; use a class. Children may be nested arrays;
// false and null are left out.
import { visible } from "./text.js";

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | readonly (Leaf | readonly (Leaf | readonly Leaf[])[])[]} Child */
/**
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) =>
 *   unknown)>} Attributes
 */

const FOCUSABLE = "a[href], button, input, select, textarea, summary, [tabindex='0']";
/**
 * @type {WeakMap<Node, Node>} What `update` compares with, so that a button which has become busy
 *   stays.
 */
const asBuilt = new WeakMap();

/** @param {Child[]} children @returns {Node[]} */
function toNodes(children) {
  return /** @type {Leaf[]} */ (children.flat(4))
    .filter((child) => child || child === 0)
    .map((child) =>
      child instanceof Node ? child : document.createTextNode(visible(String(child))),
    );
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes | null} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null && value !== undefined)
      element.setAttribute(name, String(value));
  }
  for (const node of toNodes(children)) element.append(node);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes | null} [attributes] @param {Child[]} children
 */
export function h(tag, attributes = null, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes | null} [attributes] @param {Child[]} children
 */
export function svg(tag, attributes = null, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replaces all of `parent`'s children. @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  keepingFocus(parent, () => arrange(parent, toNodes(children)));
}

/**
 * As `fill`, for live data: a child that looks the same stays, with its focus, its selection and
 * its old listeners. So a listener must depend only on what its element shows, or on what never
 * changes, such as an id.
 * @param {Element} parent @param {Child[]} children
 */
export function update(parent, ...children) {
  const old = [...parent.childNodes];
  const nodes = toNodes(children).map((node, at) => {
    if (node.parentNode) return node;
    if (asBuilt.get(old[at])?.isEqualNode(node)) return old[at];
    asBuilt.set(node, node.cloneNode(true));
    return node;
  });
  fill(parent, nodes);
}

/**
 * Leaves in place the nodes that stay, as moving one would take its focus.
 * @param {Element} parent
 * @param {Node[]} nodes
 */
function arrange(parent, nodes) {
  const staying = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!staying.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * If `change` removes the focused control, focuses its like, or else the one that is now in its
 * place.
 * @param {Element} parent @param {() => void} change
 */
function keepingFocus(parent, change) {
  const focused = document.activeElement;
  if (!focused || focused === parent || !parent.contains(focused)) return change();
  const controls = () => [
    .../** @type {NodeListOf<HTMLElement>} */ (parent.querySelectorAll(FOCUSABLE)),
  ];
  const place = controls().findIndex((control) => control === focused);
  change();
  if (document.activeElement === focused) return;
  const now = controls();
  const like =
    now.find((control) => control === focused) ??
    now.find((control) => control.isEqualNode(focused));
  const heir = like ?? now[Math.min(place, now.length - 1)];
  if (heir) heir.focus({ preventScroll: true });
  else parkFocus(parent);
}

/** Has the next Tab go on from `element`, which need not be a control. @param {Element} element */
export function parkFocus(element) {
  if (!(element instanceof HTMLElement)) return;
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
}
