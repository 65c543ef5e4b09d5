// Pools of VMs that wait for a create.
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { mebibytes, shape } from "../lib/format.js";
import { may } from "../lib/session.js";
import { formDialog } from "../ui/dialog.js";
import { field, input } from "../ui/form.js";
import { gauge } from "../ui/gauge.js";
import { icon } from "../ui/icons.js";
import { badge, button, copyable, emptyState, pageHeader, rowAction } from "../ui/parts.js";
import { pagedTable } from "../ui/table.js";
import { resourceFields, resourcesOf, templateField } from "./template/choice.js";

/**
 * @typedef {object} Pool
 * @property {string} template
 * @property {string | null} template_digest
 * @property {{vcpu: number, memory_mib: number, disk_mib: number}} resources
 * @property {number} size
 * @property {number} ready
 * @property {string} source
 */

const POOLS = "/v1/pools";
const MAX_SIZE = 1024;

/** @param {number} value @param {number} min @param {string} hint */
function sizeField(value, min, hint) {
  return field(
    "VMs to keep ready",
    input("size", { type: "number", value, min, max: MAX_SIZE, required: true }),
    hint,
  );
}

async function add() {
  await formDialog({
    title: "New pool",
    action: "Create",
    fields: [
      await templateField(),
      sizeField(2, 1, "Each holds its memory until a sandbox needs that."),
      resourceFields(),
    ],
    submit: ({ template, size, ...rest }) =>
      api("PUT", POOLS, { body: { template, size: Number(size), resources: resourcesOf(rest) } }),
  });
}

/** @param {Pool} pool */
function resize({ template, resources: given, size }) {
  // A pool whose template is gone has 0 for what it left to that.
  const resources = Object.fromEntries(Object.entries(given).filter(([, amount]) => amount));
  return formDialog({
    title: `Resize the pool of ${template}`,
    action: "Resize",
    fields: sizeField(size, 0, "0 removes the pool."),
    submit: (values) =>
      api("PUT", POOLS, { body: { template, resources, size: Number(values.size) } }),
  });
}

/** @param {Pool} pool */
function stateOf(pool) {
  if (!pool.template_digest) return badge("unusable", "bad");
  return pool.ready < pool.size ? badge("filling", "info") : badge("full", "good");
}

/** @param {import("../lib/router.js").Page} page */
export function poolsPage(page) {
  /** @type {ReturnType<typeof pagedTable>} */
  const list = pagedTable(page.signal, POOLS, {
    label: "Pools",
    // With the size, which the row's button remembers.
    key: (/** @type {Pool} */ pool) => JSON.stringify([pool.template, pool.resources, pool.size]),
    columns: [
      {
        title: "Template",
        cell: (pool) => [
          pool.template,
          pool.source === "flag" && h("small", { class: "muted below" }, "from serve --pool"),
        ],
      },
      { title: "State", cell: stateOf },
      {
        title: "Ready",
        cell: (pool) => gauge(pool.ready, pool.size, `${pool.ready} of ${pool.size}`),
      },
      {
        title: "Each VM",
        class: "nowrap optional",
        cell: ({ resources }) => `${shape(resources)} · ${mebibytes(resources.disk_mib)} disk`,
      },
      {
        title: "Actions",
        class: "actions",
        cell: (pool) =>
          may("operator") &&
          rowAction("Resize", pool.template, () => resize(pool).then(list.refresh)),
      },
    ],
    empty: () =>
      emptyState(
        "pool",
        "No pools",
        [
          "Without a pool, each new sandbox waits for its VM to be restored. ",
          may("operator")
            ? "Keep a few ready here, or in your terminal."
            : "An operator can keep some ready.",
        ],
        may("operator") && [
          button("Create your first pool", () => add().then(list.refresh), { class: "primary" }),
          copyable("airlock pool set seed 2"),
        ],
      ),
  });
  fill(
    page.root,
    pageHeader(
      "Pools",
      "VMs that wait, so that a sandbox of the same template and size starts at once.",
      may("operator") &&
        button([icon("plus"), "New pool"], () => add().then(list.refresh), { class: "primary" }),
    ),
    h("div", { class: "card" }, list.element),
  );
}
