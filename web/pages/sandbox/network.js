// The network tab: the policy, and the live log of what the gateway decided.
import { fill, h, update } from "../../lib/dom.js";
import { clockTime, fullTime } from "../../lib/format.js";
import { follow } from "../../lib/live.js";
import { may } from "../../lib/session.js";
import { oneLine } from "../../lib/text.js";
import { confirmDialog } from "../../ui/dialog.js";
import { checkbox } from "../../ui/form.js";
import { icon } from "../../ui/icons.js";
import { badge, button, card, copyable, emptyState, errorNotice, facts } from "../../ui/parts.js";
import { table } from "../../ui/table.js";
import { removeRule, ruleText } from "./policy.js";
import { shortId } from "./record.js";
import { remedy } from "./remedy.js";

/** @typedef {import("./record.js").LiveSandbox} LiveSandbox */
/** @typedef {import("./policy.js").Rule} Rule */
/**
 * @typedef {object} Decision
 * @property {number} seq
 * @property {string} time
 * @property {string} verdict
 * @property {string} protocol
 * @property {string} reason
 * @property {string} [host]
 * @property {string} [address]
 * @property {number} [port]
 * @property {string} [method]
 * @property {string} [path]
 * @property {string} [credential_rule]
 */

const MAX_ROWS = 200;
const REDRAW_MS = 250;

/** @param {LiveSandbox} sandbox @param {Rule} rule */
function withdraw(sandbox, rule) {
  return confirmDialog({
    title: `Stop allowing ${ruleText(rule)}?`,
    text: "Open connections that no other rule allows are cut.",
    action: "Remove rule",
    submit: () => removeRule(sandbox.path, rule).then(sandbox.refresh),
  });
}

/** @param {LiveSandbox} sandbox */
function policyFacts(sandbox) {
  const {
    egress,
    tls_interception,
    network_credential_rules = [],
    header_rules = [],
  } = sandbox.record.network_policy;
  const { allow = [], deny = [] } = egress;
  const credited = [
    ...network_credential_rules.map((rule) => rule.destination.exact_host),
    ...header_rules.map((rule) => rule.host),
  ];
  /** @param {import("../../lib/dom.js").Leaf[][]} items */
  const chips = (items) =>
    items.length > 0 &&
    h(
      "ul",
      { class: "chips" },
      items.map((item) => h("li", null, item)),
    );
  /** @param {Rule} rule */
  const remover = (rule) =>
    button(icon("close"), () => withdraw(sandbox, rule), {
      class: "quiet",
      "aria-label": `Remove ${ruleText(rule)}`,
    });
  return facts([
    ["Allowed", chips(allow.map((rule) => [ruleText(rule), may("member") && remover(rule)]))],
    ["Denied", chips(deny.map((rule) => [ruleText(rule)]))],
    ["Headers added for", chips([...new Set(credited)].map((host) => [host]))],
    [
      allow.length || deny.length ? "Other hosts" : "All hosts",
      `${egress.default_action === "allow" ? "Allowed" : "Refused"}. HTTPS is ${tls_interception === "on" ? "" : "not "}intercepted.`,
    ],
  ]);
}

/** @param {Decision} entry */
function verdictBadge({ verdict, reason }) {
  if (verdict !== "allow") return badge("refused", "bad");
  return reason.includes(", but ") ? badge("failed", "warn") : badge("allowed", "good");
}

/** @param {Decision} entry */
function destination({ protocol, method, host, address, port, path }) {
  const place = `${host ?? address ?? ""}${port && protocol !== "dns" ? `:${port}` : ""}`;
  return [
    method && h("span", { class: "muted" }, `${oneLine(method)} `),
    oneLine(place),
    path && h("span", { class: "muted" }, oneLine(path)),
  ];
}

/** @param {LiveSandbox} sandbox @param {() => boolean} isFiltered */
function logTable(sandbox, isFiltered) {
  const example = `airlock exec ${shortId(sandbox.record.id)} curl https://example.com/`;
  return table({
    label: "Network log",
    key: (/** @type {Decision} */ entry) => entry.seq,
    columns: [
      {
        title: "Time",
        class: "mono muted optional",
        cell: ({ time }) => h("time", { datetime: time, title: fullTime(time) }, clockTime(time)),
      },
      { title: "Verdict", cell: verdictBadge },
      {
        title: "Protocol",
        class: "muted optional",
        cell: ({ protocol }) => protocol.toUpperCase(),
      },
      { title: "Destination", class: "mono destination", cell: destination },
      {
        title: "Reason",
        class: "muted optional",
        cell: ({ reason, credential_rule }) =>
          oneLine(credential_rule ? `${reason} (credential ${credential_rule})` : reason),
      },
      { title: "Actions", class: "actions", cell: (entry) => remedy(sandbox, entry) },
    ],
    empty: () =>
      isFiltered()
        ? emptyState("network", "Nothing was refused", "A refused host would be listed here.")
        : emptyState(
            "network",
            "No traffic yet",
            "Each lookup, connection and request appears here as it happens.",
            may("member") && copyable(example),
          ),
  });
}

/** @param {LiveSandbox} sandbox @param {AbortSignal} signal */
export function networkTab(sandbox, signal) {
  const policy = h("div");
  const problem = h("div");
  const bound = h("p", { class: "pager muted" });
  const onlyRefused = checkbox("refused", "Only refused");
  const held = checkbox("held", "Hold still");
  /** @param {HTMLElement} label */
  const isOn = (label) => label.matches(":has(:checked)");
  const log = logTable(sandbox, () => isOn(onlyRefused));
  /**
   * Newest first. Refusals are also kept apart, so that allowed traffic does not push them out.
   * @type {Record<"all" | "refused", Decision[]>}
   */
  const kept = { all: [], refused: [] };
  /** @type {Decision[]} */
  let shown = [];
  let redrawPending = false;

  function takeNewest() {
    shown = [...kept[isOn(onlyRefused) ? "refused" : "all"]];
    log.show(shown);
    update(
      bound,
      shown.length === MAX_ROWS &&
        `These are the newest ${MAX_ROWS} entries. “airlock net log” prints all.`,
    );
  }

  function redrawSoon() {
    if (redrawPending) return;
    redrawPending = true;
    setTimeout(() => {
      redrawPending = false;
      if (!isOn(held)) takeNewest();
    }, REDRAW_MS);
  }

  /** @param {string} type @param {Decision} entry */
  function take(type, entry) {
    if (type !== "decision") return;
    for (const list of entry.verdict === "allow" ? [kept.all] : [kept.all, kept.refused]) {
      if (list.unshift(entry) > MAX_ROWS) list.pop();
    }
    redrawSoon();
  }

  onlyRefused.addEventListener("change", takeNewest);
  held.addEventListener("change", takeNewest);
  let policyShown = "";
  sandbox.watch(signal, ({ network_policy }) => {
    if (policyShown === JSON.stringify(network_policy)) return;
    policyShown = JSON.stringify(network_policy);
    fill(policy, policyFacts(sandbox));
    if (shown.length) log.show(shown);
  });
  follow(signal, `${sandbox.path}/network-log`, take, (error) => {
    update(problem, error !== null && errorNotice(error));
    redrawSoon();
  });
  return [
    h("section", { class: "card", "aria-label": "Policy" }, policy),
    card("Network log", [problem, log.element, bound], onlyRefused, held),
  ];
}
