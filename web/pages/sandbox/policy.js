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
 * @property {{default_action: string, precedence?: string, allow?: Rule[], deny?: Rule[]}} egress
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

/** Whether it is about this name or single address. @param {Rule} rule @param {string} host */
export function isAbout({ domain, wildcard_domain, ip }, host) {
  const plain = host.toLowerCase();
  return wildcard_domain ? plain.endsWith(wildcard_domain.slice(1)) : plain === (domain ?? ip);
}

/** @param {Rule} rule */
function isLimited({ methods, path_prefixes }) {
  return Boolean(methods?.length || path_prefixes?.length);
}

/** @param {Rule} rule that allows @param {number} port */
function allowsPort({ ports, ip }, port) {
  return ports ? ports.includes(port) : Boolean(ip) || WEB_PORTS.includes(port);
}

/** @param {Rule[] | undefined} rules @param {Rule} rule for one host */
function aboutSameHost(rules, { domain, ip }) {
  return (rules ?? []).filter((other) => isAbout(other, domain ?? ip ?? ""));
}

/** Whether one of its rules allows as much. @param {Policy} policy @param {Rule} rule */
export function hasRule({ egress }, rule) {
  return aboutSameHost(egress.allow, rule).some(
    (other) =>
      !isLimited(other) && (rule.ports ?? WEB_PORTS).every((port) => allowsPort(other, port)),
  );
}

/**
 * A rule that would no longer hold beside `rule`, which limits neither methods nor paths.
 * @param {Policy} policy
 * @param {Rule} rule
 */
export function liftedBy({ egress }, rule) {
  const ports = rule.ports ?? WEB_PORTS;
  const outranked = egress.precedence === "allow" ? aboutSameHost(egress.deny, rule) : [];
  return (
    aboutSameHost(egress.allow, rule).find(
      (other) => isLimited(other) && ports.some((port) => allowsPort(other, port)),
    ) ?? outranked.find((other) => ports.some((port) => other.ports?.includes(port) ?? true))
  );
}

/**
 * Starts again if someone else has changed the policy meanwhile.
 * @param {string} sandboxPath
 * @param {(rules: Rule[], policy: Policy) => Rule[]} change
 */
async function changeAllowed(sandboxPath, change) {
  for (let attempt = 1; ; attempt++) {
    const current = await request("GET", `${sandboxPath}/network-policy`);
    /** @type {Policy} */
    const policy = await current.json();
    policy.egress.allow = change(policy.egress.allow ?? [], policy);
    try {
      // A proxy that compresses the answer marks its tag as weak, which If-Match never accepts.
      const headers = { "If-Match": current.headers.get("ETag")?.replace(/^W\//, "") ?? "" };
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
  return changeAllowed(sandboxPath, (rules, policy) => {
    const lifted = liftedBy(policy, rule);
    if (lifted) throw new Error(`This would override the policy's rule ${ruleText(lifted)}`);
    return [...without(rules, rule), rule];
  });
}

/** @param {string} sandboxPath @param {Rule} rule */
export function removeRule(sandboxPath, rule) {
  return changeAllowed(sandboxPath, (rules) => without(rules, rule));
}
