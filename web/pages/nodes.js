// A cluster's workers, or the single machine.
import { api, listAll, path } from "../lib/api.js";
import { fill, h, update } from "../lib/dom.js";
import { mebibytes, plural } from "../lib/format.js";
import { poll } from "../lib/live.js";
import { confirmDialog } from "../ui/dialog.js";
import { gauge } from "../ui/gauge.js";
import {
  badge,
  card,
  copyable,
  emptyState,
  errorNotice,
  facts,
  notice,
  pageHeader,
  rowAction,
} from "../ui/parts.js";
import { table } from "../ui/table.js";

/**
 * @typedef {object} Worker
 * @property {string} id
 * @property {string} name
 * @property {string} address
 * @property {"starting" | "ready" | "away" | "lost"} state
 * @property {boolean} draining
 * @property {string | null} runtime
 * @property {boolean} emulated
 * @property {number} sandboxes
 * @property {number} operations
 * @property {number} memory_capacity_mib
 * @property {number} memory_reserved_mib
 * @property {number} pool_ready
 */

const NODES = "/admin/api/v1/nodes";
const REFRESH_MS = 3000;
/** @type {Record<Worker["state"], import("../ui/parts.js").Tone>} */
const TONES = { starting: "info", ready: "good", away: "warn", lost: "bad" };

/** @param {Worker} node */
function memoryOf({ memory_reserved_mib: reserved, memory_capacity_mib: capacity }) {
  return gauge(reserved, capacity, `${mebibytes(reserved)} of ${mebibytes(capacity)}`);
}

/** @param {Worker} node */
function stateOf(node) {
  const drain = node.sandboxes || node.operations ? "draining" : "drained";
  return h(
    "div",
    { class: "row" },
    badge(node.state, TONES[node.state]),
    node.draining && badge(drain, "warn"),
  );
}

/** @param {Worker} node */
function drain(node) {
  return confirmDialog({
    title: `Drain ${node.name}?`,
    text: "It takes no new sandboxes, and those on it move to other workers with their processes. Open connections to them break.",
    action: "Drain",
    submit: () => api("POST", NODES + path`/${node.id}:drain`),
  });
}

/** @param {Worker} node */
function remove(node) {
  return confirmDialog({
    title: `Remove ${node.name}?`,
    text: "What is only on its disk is given up. Do this if the worker will not come back.",
    action: "Remove",
    submit: () => api("DELETE", NODES + path`/${node.id}`),
  });
}

/** @param {() => void} refresh */
function workerTable(refresh) {
  return table({
    label: "Nodes",
    key: (/** @type {Worker} */ node) => node.id,
    columns: [
      {
        title: "Name",
        cell: (node) => [node.name, h("small", { class: "muted below nowrap" }, node.address)],
      },
      { title: "State", cell: stateOf },
      { title: "Runtime", class: "nowrap optional", cell: (node) => node.runtime ?? "—" },
      { title: "Memory reserved", cell: memoryOf },
      { title: "Sandboxes", class: "number", cell: (node) => node.sandboxes },
      { title: "Pooled", class: "number optional", cell: (node) => node.pool_ready },
      {
        title: "Actions",
        class: "actions",
        cell: (node) => [
          node.draining
            ? rowAction("Undrain", node.name, () =>
                api("POST", NODES + path`/${node.id}:undrain`).then(refresh),
              )
            : rowAction("Drain", node.name, () => drain(node).then(refresh)),
          (node.state === "lost" || node.state === "away") &&
            rowAction("Remove", node.name, () => remove(node).then(refresh), "danger"),
        ],
      },
    ],
    empty: () =>
      emptyState(
        "node",
        "No workers yet",
        "Sandboxes need a worker to run on. Start one on a host with KVM, with the cluster's database, bucket and join token in its environment.",
        copyable("sudo -E airlock serve --role worker"),
      ),
  });
}

/** @param {Worker} node */
function singleMachine(node) {
  return [
    card(
      "This machine",
      facts([
        ["Name", node.name],
        ["Runtime", node.runtime],
        ["Memory reserved", memoryOf(node)],
        [
          "Holds",
          `${plural(node.sandboxes, "sandbox", "sandboxes")} and ${plural(node.pool_ready, "pooled VM")}`,
        ],
      ]),
    ),
    h(
      "div",
      { class: "card" },
      emptyState(
        "node",
        "Need more machines?",
        "The same program runs as a cluster, on PostgreSQL and an S3 bucket. It begins with a join token; docs/cluster.md has the rest, and how this machine moves in.",
        copyable("airlock cluster token"),
      ),
    ),
  ];
}

/** @param {import("../lib/router.js").Page} page */
export function nodesPage(page) {
  const news = h("div");
  const workers = workerTable(() => refresh());
  const cluster = h("div", { class: "card" }, workers.element);
  const content = h("div", { class: "stack" }, cluster);

  /** @param {AbortSignal} signal */
  async function load(signal) {
    /** @type {Worker[]} */
    const nodes = await listAll(NODES, { signal });
    update(
      news,
      nodes.some((node) => node.emulated) &&
        notice(
          "warn",
          "Without KVM, VMs are emulated: slow, and no security boundary. ",
          h("code", null, "airlock doctor"),
          " says what the host lacks.",
        ),
    );
    // Only a cluster's workers have an address.
    if (nodes.length === 1 && !nodes[0].address) return update(content, singleMachine(nodes[0]));
    workers.show(nodes);
  }
  const refresh = poll(page.signal, REFRESH_MS, load, (error) => update(news, errorNotice(error)));
  fill(page.root, pageHeader("Nodes", "The machines that run sandboxes."), news, content);
}
