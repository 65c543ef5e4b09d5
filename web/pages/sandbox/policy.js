// A network policy's rules: reading them, writing them, and changing one while keeping the rest.
import { hasStatus, operate, request } from "../../lib/api.js";

/**
 * @typedef {object} Rule
 * @property {string} [domain]
 * @property {string} [wildcard_domain]
 * @property {string} [ip]
 * @property {string} [cidr]
 * @property {number[]} [ports]
 * @property {string[]} [methods]
 * @property {string[]} [path_prefixes]
 */
/**
 * @typedef {object} Policy
 * @property {{default_action: string, allow?: Rule[], deny?: Rule[]}} egress
 * @property {string} [tls_interception]
 * @property {{destination: {exact_host: string}}[]} [network_credential_rules]
 * @property {{host: string}[]} [header_rules]
 */

export const IPV4 = /^\d{1,3}(\.\d{1,3}){3}$/;
/** What a rule for a name allows if it lists no ports. */
export const WEB_PORTS = [80, 443];
const MAX_ATTEMPTS = 5;

/**
 * A name, wildcard, address or range, with an optional port. The server checks the rest.
 * @param {string} text
 * @returns {Rule}
 */
export function parseRule(text) {
  const [, host, bits, port] =
    /^(?:https?:\/\/)?((?:\*\.)?[^/:*]+)(\/\d+)?(?::(\d+))?\/?$/i.exec(text) ?? [];
  if (!host || (bits && !IPV4.test(host))) {
    throw new Error(
      `“${text}” is not a host. Write example.com, *.example.com, example.com:8443 or 192.0.2.0/24`,
    );
  }
  const ports = port ? { ports: [Number(port)] } : {};
  if (bits) return { cidr: host + bits, ...ports };
  if (IPV4.test(host)) return { ip: host, ...ports };
  return { [host.startsWith("*.") ? "wildcard_domain" : "domain"]: host, ...ports };
}

/** @param {Rule} rule */
export function ruleText({
  domain,
  wildcard_domain,
  ip,
  cidr,
  ports,
  methods = [],
  path_prefixes = [],
}) {
  const place = `${domain ?? wildcard_domain ?? ip ?? cidr}${ports ? `:${ports.join(",")}` : ""}`;
  return [...methods, place, ...path_prefixes].join(" ");
}

/** @param {Policy} policy @param {Rule} rule */
export function hasRule(policy, rule) {
  return (policy.egress.allow ?? []).some((other) => ruleText(other) === ruleText(rule));
}

/**
 * Starts again if someone else has changed the policy meanwhile.
 * @param {string} sandboxPath
 * @param {(rules: Rule[]) => Rule[]} change
 */
async function changeAllowed(sandboxPath, change) {
  for (let attempt = 1; ; attempt++) {
    const current = await request("GET", `${sandboxPath}/network-policy`);
    /** @type {Policy} */
    const policy = await current.json();
    policy.egress.allow = change(policy.egress.allow ?? []);
    try {
      const headers = { "If-Match": current.headers.get("ETag") ?? "" };
      return await operate("PATCH", sandboxPath, {
        headers,
        body: { network_policy: { mode: "set", policy } },
      });
    } catch (error) {
      if (attempt === MAX_ATTEMPTS || !hasStatus(error, 412)) throw error;
    }
  }
}

/** @param {Rule[]} rules @param {Rule} rule */
function without(rules, rule) {
  return rules.filter((other) => ruleText(other) !== ruleText(rule));
}

/** @param {string} sandboxPath @param {Rule} rule */
export function addRule(sandboxPath, rule) {
  return changeAllowed(sandboxPath, (rules) => [...without(rules, rule), rule]);
}

/** @param {string} sandboxPath @param {Rule} rule */
export function removeRule(sandboxPath, rule) {
  return changeAllowed(sandboxPath, (rules) => without(rules, rule));
}
