// The buttons that move a sandbox through its life.
import { operate } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { navigate } from "../../lib/router.js";
import { confirmDialog, formDialog } from "../../ui/dialog.js";
import { field, input } from "../../ui/form.js";
import { button, emptyState } from "../../ui/parts.js";
import { toast } from "../../ui/toast.js";
import { takeCheckpoint } from "./checkpoints.js";
import { nameOf, SETTLED_STATES } from "./record.js";

/** @typedef {import("./record.js").LiveSandbox} LiveSandbox */

const INTACT = ["running", "paused", "suspended", "stopped"];

/**
 * @type {{label: string, from: string[], about: string, run: (sandbox: LiveSandbox) =>
 *   Promise<unknown>, class?: string}[]}
 */
const ACTIONS = [
  {
    label: "Wake",
    from: ["paused", "suspended"],
    about: "Let its processes carry on",
    run: (sandbox) => sandbox.act("wake"),
    class: "primary",
  },
  {
    label: "Start",
    from: ["stopped", "failed"],
    about: "Boot it from its disk",
    run: (sandbox) => sandbox.act("start"),
    class: "primary",
  },
  {
    label: "Pause",
    from: ["running"],
    about: "Freeze it, and keep its memory",
    run: (sandbox) => sandbox.act("pause"),
  },
  {
    label: "Suspend",
    from: ["running", "paused"],
    about: "Save it, and free its memory",
    run: (sandbox) => sandbox.act("suspend"),
  },
  {
    label: "Stop",
    from: ["running", "paused", "suspended"],
    about: "End its processes, and keep its disk",
    run: stop,
  },
  { label: "Fork", from: INTACT, about: "Make live copies of it", run: fork },
  { label: "Checkpoint", from: INTACT, about: "Save a state to come back to", run: takeCheckpoint },
];

/** @param {LiveSandbox} sandbox */
function stop(sandbox) {
  return confirmDialog({
    title: `Stop ${nameOf(sandbox.record)}?`,
    text: "Its processes end and its memory is lost. Its disk stays, and you can start it again.",
    action: "Stop",
    submit: () => sandbox.act("stop"),
  });
}

/** @param {LiveSandbox} sandbox */
function fork(sandbox) {
  const count = input("count", { type: "number", value: 1, min: 1, max: 100, required: true });
  return formDialog({
    title: `Fork ${nameOf(sandbox.record)}`,
    fields: field(
      "Copies",
      count,
      "Each copy runs on with this sandbox's memory, processes, disk and policy.",
    ),
    action: "Fork",
    submit: async () => {
      await sandbox.act("fork", { count: count.valueAsNumber });
      toast(
        `Made ${plural(count.valueAsNumber, "copy", "copies")}. The overview's lineage leads there.`,
      );
    },
  });
}

/** @param {LiveSandbox} sandbox @param {AbortSignal} signal */
function remove(sandbox, signal) {
  const name = nameOf(sandbox.record);
  return confirmDialog({
    title: `Delete ${name}?`,
    text: "Its processes and its disk are gone for good. Its forks and manual checkpoints stay.",
    action: "Delete",
    submit: async () => {
      await operate("DELETE", sandbox.path);
      toast(`Deleted ${name}.`);
      if (!signal.aborted) navigate("#/sandboxes");
    },
  });
}

/** @param {LiveSandbox} sandbox @param {AbortSignal} signal */
export function actionBar(sandbox, signal) {
  const bar = h("div", { class: "row", role: "group", "aria-label": "Actions" });
  const buttons = ACTIONS.map((action) =>
    button(action.label, () => action.run(sandbox), { class: action.class, title: action.about }),
  );
  const remover = button("Delete", () => remove(sandbox, signal), { class: "danger" });
  // Between two states the buttons stay, and so does the focus. The server runs operations in
  // order.
  let settled = "";
  sandbox.watch(signal, ({ state }) => {
    if (SETTLED_STATES.includes(state)) settled = state;
    const allowed = buttons.filter((_, at) => ACTIONS[at].from.includes(settled));
    fill(bar, state !== "deleted" && [allowed, remover]);
  });
  return bar;
}

/**
 * Stands in for what needs the guest.
 * @param {LiveSandbox} sandbox
 * @param {import("../../ui/icons.js").IconName} iconName
 * @param {string} purpose
 */
export function notRunning(sandbox, iconName, purpose) {
  const { state } = sandbox.record;
  const revival = ACTIONS.find(
    (action) => action.class === "primary" && action.from.includes(state),
  );
  return emptyState(
    iconName,
    `The sandbox is ${state}`,
    `It must run for you to ${purpose}.`,
    revival && button(`${revival.label} it`, () => revival.run(sandbox)),
  );
}
