// The list of sandboxes.
import { withQuery } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { shape } from "../lib/format.js";
import { remember } from "../lib/router.js";
import { may } from "../lib/session.js";
import { input, select } from "../ui/form.js";
import { icon } from "../ui/icons.js";
import { button, copyable, emptyState, pageHeader, when } from "../ui/parts.js";
import { pagedTable } from "../ui/table.js";
import { createSandbox } from "./sandbox/create.js";
import { sandboxLink, SETTLED_STATES, shortId, stateBadge } from "./sandbox/record.js";

/** @typedef {import("./sandbox/record.js").Sandbox} Sandbox */

const REFRESH_MS = 2000;

/** @type {import("../ui/table.js").Layout<Sandbox>["columns"]} */
const COLUMNS = [
  {
    title: "Name",
    cell: (sandbox) => [
      sandboxLink(sandbox),
      sandbox.parent_id && h("small", { class: "muted" }, " fork"),
    ],
  },
  { title: "State", cell: stateBadge },
  { title: "Id", class: "mono muted nowrap optional", cell: (sandbox) => shortId(sandbox.id) },
  { title: "Template", class: "optional", cell: (sandbox) => sandbox.template },
  { title: "Size", class: "nowrap optional", cell: (sandbox) => shape(sandbox.allocated) },
  { title: "Created", class: "muted", cell: (sandbox) => when(sandbox.created_at) },
];

function firstSteps() {
  if (!may("member"))
    return emptyState(
      "sandbox",
      "No sandboxes yet",
      "Those that your team creates will be listed here.",
    );
  return emptyState(
    "sandbox",
    "No sandboxes yet",
    "A sandbox is a microVM for one task. It reaches only the hosts that you allow. Create one here, or in your terminal.",
    button("Create your first sandbox", createSandbox, { class: "primary" }),
    copyable("airlock create --name work"),
  );
}

/** @param {import("../lib/router.js").Page} page */
export function sandboxesPage(page) {
  const search = input("find", {
    type: "search",
    class: "search",
    value: page.query.get("find"),
    placeholder: "Whole name, id, or label=value",
    "aria-label": "Find by name, id or label",
    oninput: filter,
  });
  /** @type {[string, string][]} */
  const states = SETTLED_STATES.map((name) => [name, name]);
  const state = select("state", [["", "Any state"], ...states], page.query.get("state") ?? "", {
    "aria-label": "State",
    onchange: filter,
  });

  function query() {
    const text = search.value.trim();
    return { state: state.value, [text.includes("=") ? "label" : "ref"]: text };
  }

  function filter() {
    remember(withQuery("#/sandboxes", { find: search.value, state: state.value }));
    list.search(query());
  }

  const list = pagedTable(page.signal, "/v1/sandboxes", {
    label: "Sandboxes",
    key: (sandbox) => sandbox.id,
    columns: COLUMNS,
    query: query(),
    every: REFRESH_MS,
    empty: () =>
      search.value.trim() || state.value
        ? emptyState(
            "sandbox",
            "No sandbox fits",
            "Give a whole name, the start of an id, or a label such as run=42.",
          )
        : firstSteps(),
  });
  fill(
    page.root,
    pageHeader(
      "Sandboxes",
      "Each is a microVM with its own disk and network policy.",
      may("member") && button([icon("plus"), "New sandbox"], createSandbox, { class: "primary" }),
    ),
    h(
      "div",
      { class: "card" },
      h("div", { class: "toolbar", role: "search" }, search, state),
      list.element,
    ),
  );
}
