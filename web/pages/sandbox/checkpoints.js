// A sandbox's checkpoints: taking one, listing them, and going back to one.
import { api, path } from "../../lib/api.js";
import { bytes } from "../../lib/format.js";
import { may } from "../../lib/session.js";
import { confirmDialog, formDialog } from "../../ui/dialog.js";
import { checkbox, field, input } from "../../ui/form.js";
import { badge, button, card, emptyState, when } from "../../ui/parts.js";
import { pagedTable } from "../../ui/table.js";
import { toast } from "../../ui/toast.js";
import { nameOf, shortId } from "./record.js";

/** @typedef {import("./record.js").LiveSandbox} LiveSandbox */
/**
 * @typedef {{id: string, label: string | null, state: string, snapshot_type: string, size_bytes:
 *   number | null, created_at: string}} Snapshot
 */

/** @param {Snapshot} snapshot */
function labelOf({ label, id }) {
  return label ?? shortId(id);
}

/** @param {LiveSandbox} sandbox */
export function takeCheckpoint(sandbox) {
  return formDialog({
    title: `Checkpoint ${nameOf(sandbox.record)}`,
    fields: [
      field(
        "Name",
        input("name", { placeholder: "Optional" }),
        "Letters, digits, dots, underscores and hyphens.",
      ),
      sandbox.record.state !== "stopped" &&
        checkbox("memory", "Save memory and processes as well as the disk", true),
    ],
    action: "Take checkpoint",
    submit: async ({ name, memory }) => {
      await sandbox.act("checkpoint", { name: name.trim() || null, memory: Boolean(memory) });
      toast("Checkpoint taken.");
    },
  });
}

/** @param {LiveSandbox} sandbox @param {Snapshot} snapshot */
function rollBack(sandbox, snapshot) {
  return confirmDialog({
    title: `Roll back to ${labelOf(snapshot)}?`,
    text: [
      "All that has happened in the sandbox since then is lost. Its policy and its checkpoints stay.",
      snapshot.snapshot_type === "disk" &&
        " This checkpoint has only the disk, so the sandbox will be stopped.",
    ],
    action: "Roll back",
    submit: async () => {
      await sandbox.act("rollback", { snapshot_name: snapshot.id });
      toast(`Rolled back to ${labelOf(snapshot)}.`);
    },
  });
}

/** @param {Snapshot} snapshot @param {() => void} refresh */
function remove(snapshot, refresh) {
  return confirmDialog({
    title: `Delete the checkpoint ${labelOf(snapshot)}?`,
    text: "Sandboxes that came from it are not affected.",
    action: "Delete",
    submit: () => api("DELETE", path`/v1/snapshots/${snapshot.id}`).then(refresh),
  });
}

/** @param {LiveSandbox} sandbox @param {AbortSignal} signal */
export function checkpointsCard(sandbox, signal) {
  /** @param {Snapshot} snapshot @returns {import("../../lib/dom.js").Child} */
  function actions(snapshot) {
    if (snapshot.state !== "ready") return badge(snapshot.state);
    const label = labelOf(snapshot);
    return (
      may("member") && [
        button("Roll back", () => rollBack(sandbox, snapshot), {
          class: "small",
          "aria-label": `Roll back to ${label}`,
        }),
        button("Delete", () => remove(snapshot, list.refresh), {
          class: "small quiet danger",
          "aria-label": `Delete ${label}`,
        }),
      ]
    );
  }
  const list = pagedTable(signal, `${sandbox.path}/snapshots`, {
    label: "Checkpoints",
    key: (/** @type {Snapshot} */ snapshot) => snapshot.id,
    columns: [
      { title: "Name", cell: labelOf },
      {
        title: "Holds",
        class: "optional",
        cell: ({ snapshot_type }) => (snapshot_type === "full" ? "Memory and disk" : "Disk"),
      },
      {
        title: "Size",
        class: "nowrap optional",
        cell: ({ size_bytes }) => size_bytes !== null && bytes(size_bytes),
      },
      { title: "Taken", class: "muted", cell: ({ created_at }) => when(created_at) },
      { title: "Actions", class: "actions", cell: actions },
    ],
    empty: () =>
      emptyState(
        "template",
        "No checkpoints",
        "A checkpoint taken before a risky step lets the sandbox be rolled back to that moment.",
      ),
  });
  sandbox.addEventListener("acted", list.refresh, { signal });
  return card("Checkpoints", list.element);
}
