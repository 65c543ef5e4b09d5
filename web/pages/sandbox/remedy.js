// What can be done about an entry of the network log: allow its host, or learn why that would not
// help.
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { may } from "../../lib/session.js";
import { formDialog, infoDialog } from "../../ui/dialog.js";
import { button, copyable, notice } from "../../ui/parts.js";
import { toast } from "../../ui/toast.js";
import { addRule, hasRule, IPV4, isAbout, liftedBy, ruleText, WEB_PORTS } from "./policy.js";
import { shortId } from "./record.js";

/** @typedef {import("./network.js").Decision} Decision */
/** @typedef {import("./policy.js").Rule} Rule */
/** @typedef {import("./record.js").LiveSandbox} LiveSandbox */

const NAME = /^[\w-]+(\.[\w-]+)*$/;
const BLOCKED =
  "Private, local and reserved addresses are blocked whatever a policy says. An operator can open a private range.";

const ON_PURPOSE = {
  title: "A rule of the policy refuses this",
  text: "The policy names this destination on purpose, so the console does not override it. Read the policy, and replace it with “airlock net set”.",
  command: (/** @type {string} */ id) => `airlock net show ${id}`,
};

/**
 * @type {{reason: RegExp, title: string, text: string, command: (id: string) => string}[]} The
 *   first that fits counts.
 */
const OBSTACLES = [
  {
    reason: /^the organisation's egress ceiling/,
    title: "The egress ceiling refuses this",
    text: "Traffic must pass both the sandbox's policy and the organisation's ceiling, so a rule here would not help. Only an operator can change the ceiling.",
    command: () => "airlock org limits",
  },
  {
    reason: / a blocked address \(/,
    title: "The address is blocked",
    text: BLOCKED,
    command: () => "airlock org limits",
  },
  { reason: /^deny |\((allow|deny) /, ...ON_PURPOSE },
];

/**
 * The rule for just this entry's host, if the lack of one refused it. The guest chose the text.
 * @param {Decision} entry
 * @param {import("./policy.js").Policy} policy
 * @returns {Rule | null}
 */
function missingRule({ reason, protocol, host, address, port }, { egress }) {
  const subject = host ?? address ?? "";
  if (reason !== "default deny" || !NAME.test(subject)) return null;
  const ports = port && protocol !== "dns" ? [port] : null;
  if (IPV4.test(subject)) return ports && { ip: subject, ports };
  // What the policy says about the name's other ports must stay as it is.
  const isNamed = [...(egress.allow ?? []), ...(egress.deny ?? [])].some((rule) =>
    isAbout(rule, subject),
  );
  return ports && (isNamed || !WEB_PORTS.includes(ports[0]))
    ? { domain: subject, ports }
    : { domain: subject };
}

/**
 * The policy is judged first, so the log does not say if an address is blocked as well.
 * @param {LiveSandbox} sandbox
 * @param {string} address
 */
async function isInBlockedRange(sandbox, address) {
  /** @type {{refused: {destination: Rule, reason: string, allowable: boolean}[]}} */
  const { refused } = await api("GET", `${sandbox.path}/network-policy/suggestion`);
  return refused.some(
    ({ destination, reason, allowable }) =>
      destination.ip === address && reason === "default deny" && !allowable,
  );
}

/**
 * It asks first, as the guest can move the log's rows under the pointer.
 * @param {LiveSandbox} sandbox
 * @param {Rule} rule
 */
async function offer(sandbox, rule) {
  const blocked = rule.ip && (await isInBlockedRange(sandbox, rule.ip));
  await formDialog({
    title: "Allow this host?",
    action: "Allow",
    fields: [
      h("p", { class: "subject mono" }, rule.domain ?? rule.ip),
      h(
        "p",
        null,
        `The sandbox will be able to send anything to it, on ${rule.ports ? `port ${rule.ports[0]}` : "ports 80 and 443"}. `,
        "The rest of the policy stays as it is.",
      ),
      rule.ip &&
        notice(
          "warn",
          "A rule for an address outranks the rules for names. On this port, every site at this address will pass, even one that the policy denies or limits by name.",
        ),
      blocked && notice("warn", `This rule alone will not let it pass. ${BLOCKED}`),
    ],
    submit: async () => {
      await addRule(sandbox.path, rule);
      sandbox.refresh();
      toast(`Added ${ruleText(rule)} to the policy.`);
    },
  });
}

/** @param {LiveSandbox} sandbox @param {Decision} entry */
export function remedy(sandbox, entry) {
  const policy = sandbox.record.network_policy;
  const rule = missingRule(entry, policy);
  if (rule && hasRule(policy, rule)) return h("small", { class: "muted" }, "Now allowed");
  if (rule && !liftedBy(policy, rule)) {
    const attributes = { class: "small", "aria-label": `Allow this host: ${ruleText(rule)}` };
    return may("member") && button("Allow this host", () => offer(sandbox, rule), attributes);
  }
  const obstacle = rule ? ON_PURPOSE : OBSTACLES.find(({ reason }) => reason.test(entry.reason));
  if (!obstacle) return null;
  const { title, text, command } = obstacle;
  const tell = () =>
    infoDialog(
      title,
      h("p", { class: "subject mono" }, entry.reason),
      h("p", null, text),
      copyable(command(shortId(sandbox.record.id))),
    );
  return button("Why?", tell, { class: "small quiet" });
}
