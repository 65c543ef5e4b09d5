// Tables that can be refreshed without losing the focus or a selection.
//
//   const keys = pagedTable(page.signal, target, {
//     label: "Keys",
//     key: (/** @type {Key} */ key) => key.id,
//     columns: [{ title: "Name", cell: (key) => key.name }, { title: "Actions", class: "actions", cell: (key) => button(…) }],
//     empty: () => emptyState(…),
//   });
//   fill(page.root, pageHeader("Keys"), h("div", { class: "card" }, keys.element));   // later: keys.refresh()
//
// A cell that looks the same is kept, with its listeners. A column's classes: `actions` (at the
// right, without a visible title), `number`, `mono`, `nowrap`, and `optional` (left out on a narrow
// screen).
import { api } from "../lib/api.js";
import { fill, h, update } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { button, errorNotice, loading } from "./parts.js";

/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {import("../lib/api.js").Query} Query */
/**
 * @template Item
 * @typedef {object} Layout
 * @property {string} label
 * @property {(item: Item) => string | number} key
 * @property {{title: string, cell: (item: Item) => Child, class?: string}[]} columns
 * @property {() => Child} empty
 */

const PAGE_SIZE = 50;
const REFRESH_MS = 3000;

/** For items that the caller fetches. @template Item @param {Layout<Item>} layout */
export function table({ label, key, columns, empty }) {
  const titles = columns.map((column) =>
    h("th", { scope: "col", class: column.class }, h("span", null, column.title)),
  );
  const body = h("tbody");
  const grid = h("table", { "aria-label": label }, h("thead", null, h("tr", null, titles)), body);
  const element = h("div", { class: "table" }, loading());
  /** @type {Map<string | number, HTMLElement>} */
  let rows = new Map();

  /** @param {Item[]} items */
  function show(items) {
    rows = new Map(
      items.map((item) => {
        const row = rows.get(key(item)) ?? h("tr");
        update(
          row,
          columns.map((column) => h("td", { class: column.class }, column.cell(item))),
        );
        return [key(item), row];
      }),
    );
    fill(body, [...rows.values()]);
    if (items.length) fill(element, grid);
    else update(element, empty());
  }
  return { element, show };
}

/**
 * For a paged route: loads it, shows errors, and refreshes it `every` milliseconds (0: only by
 * `refresh`). `search` sets another query, and goes back to the first page.
 * @template Item
 * @param {AbortSignal} signal @param {string} target
 * @param {Layout<Item> & {query?: Query, every?: number}} layout
 */
export function pagedTable(signal, target, layout) {
  const items = table(layout);
  const problem = h("div");
  const pager = h("nav", { class: "pager", "aria-label": `Pages of ${layout.label}` });
  let query = layout.query;
  /** @type {string[]} The cursors that led to this page. */
  let trail = [];
  /** @type {string | null} */
  let next = null;

  /** @param {string[]} cursors */
  function turnTo(cursors) {
    trail = cursors;
    next = null;
    refresh();
  }

  /** @param {AbortSignal} own */
  async function load(own) {
    const page = await api("GET", target, {
      signal: own,
      query: { ...query, limit: PAGE_SIZE, cursor: trail.at(-1) },
    });
    next = page.next_cursor;
    if (!page.data.length && !next && trail.length) return turnTo(trail.slice(0, -1));
    fill(problem);
    items.element.hidden = false;
    items.show(page.data);
    update(
      pager,
      (trail.length > 0 || next) && h("span", { class: "muted" }, `Page ${trail.length + 1}`),
      trail.length > 0 && button("Previous", () => turnTo(trail.slice(0, -1)), { class: "small" }),
      next && button("Next", () => next && turnTo([...trail, next]), { class: "small" }),
    );
  }

  const refresh = poll(signal, layout.every ?? REFRESH_MS, load, (error) => {
    items.element.hidden = !items.element.querySelector("table");
    update(problem, errorNotice(error));
  });

  /** @param {Query} wanted */
  function search(wanted) {
    query = wanted;
    turnTo([]);
  }
  return { element: h("div", null, problem, items.element, pager), refresh, search };
}
