// The tree of forks around a sandbox: its ancestors, itself, and its children.
import { api, hasStatus, path } from "../../lib/api.js";
import { h, update } from "../../lib/dom.js";
import { poll } from "../../lib/live.js";
import { card, errorNotice, loading } from "../../ui/parts.js";
import { nameOf, sandboxLink, shortId, stateBadge } from "./record.js";

/** @typedef {import("./record.js").Sandbox} Sandbox */
/** @typedef {import("../../lib/dom.js").Child} Child */

const MAX_ANCESTORS = 8;
const MAX_CHILDREN = 100;
const REFRESH_MS = 4000;

/** @param {Child[]} content */
function node(...content) {
  return h("div", { class: "row" }, content);
}

/** @param {Sandbox} sandbox */
function relative(sandbox) {
  return node(sandboxLink(sandbox), stateBadge(sandbox));
}

/** @param {string} text */
function remark(text) {
  return node(h("span", { class: "muted" }, text));
}

/** The nearest comes first. @param {Sandbox} sandbox @param {AbortSignal} signal */
async function ancestorsOf(sandbox, signal) {
  const nodes = [];
  for (let id = sandbox.parent_id; id;) {
    if (nodes.length === MAX_ANCESTORS) return [...nodes, remark("Earlier ancestors")];
    try {
      /** @type {Sandbox} */
      const parent = await api("GET", path`/v1/sandboxes/${id}`, { signal });
      nodes.push(relative(parent));
      id = parent.parent_id;
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      return [...nodes, remark(`${shortId(id ?? "")} (deleted)`)];
    }
  }
  return nodes;
}

/** @param {Sandbox} sandbox @param {AbortSignal} signal */
async function childrenOf(sandbox, signal) {
  /** @type {{data: Sandbox[], next_cursor: string | null}} */
  const page = await api("GET", "/v1/sandboxes", {
    signal,
    query: { parent_id: sandbox.id, limit: MAX_CHILDREN },
  });
  return [
    ...page.data.map(relative),
    ...(page.next_cursor ? [remark("Older forks are left out")] : []),
  ];
}

/** @param {import("./record.js").LiveSandbox} sandbox @param {AbortSignal} signal */
export function lineageCard(sandbox, signal) {
  const body = h("div", { class: "padded stack lineage" }, loading());

  /** @param {AbortSignal} own */
  async function load(own) {
    const [ancestors, children] = await Promise.all([
      ancestorsOf(sandbox.record, own),
      childrenOf(sandbox.record, own),
    ]);
    const self = node(
      h("strong", { class: "name" }, nameOf(sandbox.record)),
      h("small", { class: "muted" }, "this sandbox"),
    );
    const below =
      children.length > 0 &&
      h(
        "ul",
        null,
        children.map((child) => h("li", null, child)),
      );
    const tree = ancestors.reduce(
      (inner, ancestor) => h("ul", null, h("li", null, ancestor, inner)),
      h("ul", null, h("li", null, self, below)),
    );
    const alone = !ancestors.length && !children.length;
    update(
      body,
      tree,
      alone &&
        h(
          "p",
          { class: "muted" },
          "It has no forks. A fork is a live copy, with the same processes and files, for trying several things at once.",
        ),
    );
  }
  sandbox.addEventListener(
    "acted",
    poll(signal, REFRESH_MS, load, (error) => update(body, errorNotice(error))),
    { signal },
  );
  return card("Lineage", body);
}
