// The audit log. It loads only when asked, so that rows stay where they are read.
import { path, withQuery } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { fullTime } from "../lib/format.js";
import { remember } from "../lib/router.js";
import { session } from "../lib/session.js";
import { field, input, select } from "../ui/form.js";
import { badge, emptyState, pageHeader } from "../ui/parts.js";
import { pagedTable } from "../ui/table.js";

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} time
 * @property {{kind: string, name: string}} actor
 * @property {string} action
 * @property {string | null} target
 * @property {string | null} detail
 * @property {"succeeded" | "denied" | "failed"} outcome
 * @property {number | null} status
 * @property {string | null} client_address
 */

/** @type {Record<Entry["outcome"], import("../ui/parts.js").Tone>} */
const TONES = { succeeded: "good", denied: "warn", failed: "bad" };
/** @type {[string, string][]} */
const OUTCOMES = [
  ["", "Any"],
  ["succeeded", "Succeeded"],
  ["denied", "Denied"],
  ["failed", "Failed"],
];
/** @type {[hours: string, label: string][]} */
const PERIODS = [
  ["", "Any"],
  ["1", "Last hour"],
  ["24", "Last day"],
  ["168", "Last week"],
];
const HOUR_MS = 3600 * 1000;

/** @param {string} text */
const aside = (text) => h("small", { class: "muted below" }, text);

/** @type {import("../ui/table.js").Layout<Entry>["columns"]} */
const COLUMNS = [
  {
    title: "Time",
    class: "nowrap muted",
    cell: ({ time }) =>
      h("time", { datetime: time, title: fullTime(time) }, new Date(time).toLocaleString()),
  },
  {
    title: "Actor",
    cell: ({ actor, client_address }) => [
      actor.name,
      aside([actor.kind === "key" && "key", client_address].filter(Boolean).join(" · ")),
    ],
  },
  {
    title: "Action and target",
    cell: ({ action, target, detail }) => [
      h("span", { class: "mono" }, action),
      aside([detail, target].filter(Boolean).join(" · ")),
    ],
  },
  {
    title: "Outcome",
    cell: ({ outcome, status }) =>
      badge(outcome === "succeeded" || !status ? outcome : `${outcome} ${status}`, TONES[outcome]),
  },
];

/** @param {import("../lib/router.js").Page} page */
export function auditPage(page) {
  /** @param {string} name */
  const given = (name) => page.query.get(name) ?? "";
  const controls = {
    actor: input("actor", { value: given("actor"), placeholder: "Whole name or id" }),
    action: input("action", { value: given("action"), placeholder: "Any part" }),
    target: input("target", { value: given("target"), placeholder: "Any part" }),
    outcome: select("outcome", OUTCOMES, given("outcome")),
    hours: select("hours", PERIODS, given("hours")),
  };
  const chosen = () =>
    Object.fromEntries(Object.entries(controls).map(([name, { value }]) => [name, value.trim()]));

  function query() {
    const { hours, ...filters } = chosen();
    return {
      ...filters,
      since: hours && new Date(Date.now() - Number(hours) * HOUR_MS).toISOString(),
    };
  }

  const list = pagedTable(page.signal, path`/admin/api/v1/orgs/${session.me.org.id}/audit`, {
    label: "Audit log",
    key: (/** @type {Entry} */ entry) => entry.id,
    columns: COLUMNS,
    query: query(),
    every: 0,
    empty: () =>
      Object.values(chosen()).some(Boolean)
        ? emptyState("audit", "No entries match", "Leave a filter out, or choose a longer time.")
        : emptyState(
            "audit",
            "Nothing has happened yet",
            "Each change, refusal and login will be listed here, for 90 days.",
          ),
  });

  /** @param {Event} event */
  function search(event) {
    event.preventDefault();
    remember(withQuery("#/audit", chosen()));
    list.search(query());
  }
  const filters = h(
    "form",
    { class: "toolbar filters", role: "search", onsubmit: search },
    field("Actor", controls.actor),
    field("Action", controls.action),
    field("Target", controls.target),
    field("Outcome", controls.outcome),
    field("Time", controls.hours),
    h("button", null, "Search"),
  );
  fill(
    page.root,
    pageHeader("Audit log", "Who changed what, newest first."),
    h("div", { class: "card" }, filters, list.element),
  );
}
