// The overview tab: what the record says, the lineage, and the checkpoints.
import { h, update } from "../../lib/dom.js";
import { duration, mebibytes, shape } from "../../lib/format.js";
import { oneLine } from "../../lib/text.js";
import { card, facts, when } from "../../ui/parts.js";
import { checkpointsCard } from "./checkpoints.js";
import { lineageCard } from "./lineage.js";

/** @param {import("./record.js").Sandbox} sandbox */
function details(sandbox) {
  const labels = Object.entries(sandbox.metadata).map(([name, value]) =>
    h("li", null, oneLine(`${name}=${value}`)),
  );
  return facts([
    ["Id", h("code", null, sandbox.id)],
    ["Template", sandbox.template],
    ["From checkpoint", sandbox.snapshot_id && h("code", null, sandbox.snapshot_id)],
    ["Size", `${shape(sandbox.allocated)} · ${mebibytes(sandbox.allocated.disk_mib)} disk`],
    ["Runtime", sandbox.runtime],
    ["Node", sandbox.node_id],
    ["Created", when(sandbox.created_at)],
    [
      "When idle",
      sandbox.idle_timeout &&
        `${sandbox.idle_action} after ${duration(parseInt(sandbox.idle_timeout))}`,
    ],
    ["Deadline", sandbox.deadline && [`${sandbox.deadline.action} `, when(sandbox.deadline.at)]],
    ["Lifetime ends", sandbox.delete_at && when(sandbox.delete_at)],
    ["Labels", labels.length > 0 && h("ul", { class: "chips" }, labels)],
  ]);
}

/** @param {import("./record.js").LiveSandbox} sandbox @param {AbortSignal} signal */
export function overviewTab(sandbox, signal) {
  const body = h("div");
  sandbox.watch(signal, (record) => update(body, details(record)));
  return [
    h("div", { class: "columns" }, card("Details", body), lineageCard(sandbox, signal)),
    checkpointsCard(sandbox, signal),
  ];
}
