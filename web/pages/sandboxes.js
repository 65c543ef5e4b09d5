// The list of sandboxes.
import { fill, h } from "../lib/dom.js";
import { badge, copyable, emptyState, pageHeader, when } from "../ui/parts.js";
import { pagedTable } from "../ui/table.js";

/** @param {import("../lib/router.js").Page} page */
export function sandboxesPage(page) {
  const list = pagedTable(page.signal, "/v1/sandboxes", {
    label: "Sandboxes",
    key: (/** @type {{id: string, name: string | null, state: string, created_at: string}} */ sandbox) => sandbox.id,
    columns: [
      { title: "Name", cell: (sandbox) => sandbox.name ?? sandbox.id },
      { title: "State", cell: (sandbox) => badge(sandbox.state) },
      { title: "Created", cell: (sandbox) => when(sandbox.created_at) },
    ],
    empty: () => emptyState("sandbox", "No sandboxes yet", "Each is a microVM of its own.", copyable("airlock create --name work")),
  });
  fill(page.root, pageHeader("Sandboxes"), h("div", { class: "card" }, list.element));
}
