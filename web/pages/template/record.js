// Templates and builds as the API gives them, and the parts that their pages share.
import { path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { duration } from "../../lib/format.js";
import { badge, when } from "../../ui/parts.js";
import { pagedTable } from "../../ui/table.js";

/**
 * @typedef {object} Variant A tag, or a release that has none.
 * @property {string} reference
 * @property {string} content_hash
 * @property {string | null} built_at
 * @property {number | null} artifact_size_bytes
 * @property {{vcpu: number, memory_mib: number}} resources
 */
/**
 * @typedef {{name: string, description: string | null, updated_at: string, variants: Variant[]}}
 *   Template
 */
/**
 * @typedef {object} Build
 * @property {string} job_id
 * @property {string} template_name
 * @property {"pending" | "running" | "succeeded" | "failed"} state
 * @property {string} [error]
 * @property {string[]} tags
 * @property {number} steps_run
 * @property {number} steps_cached
 * @property {string} created_at
 * @property {string} [started_at]
 * @property {string} [completed_at]
 */

/** The server's own, whose `latest` cannot be moved or removed. */
export const STOCK_NAMES = ["seed", "base"];
/** @type {Record<Build["state"], import("../../ui/parts.js").Tone>} */
const TONES = { pending: "plain", running: "info", succeeded: "good", failed: "bad" };

/** @param {string} name */
export const buildsPath = (name) => path`/admin/api/v1/templates/${name}/builds`;
/** @param {{template_name: string, job_id: string}} build */
export const buildAddress = (build) =>
  path`#/templates/${build.template_name}/builds/${build.job_id}`;
/** @param {Build} build */
export const buildBadge = (build) => badge(build.state, TONES[build.state]);
/** @param {Build} build */
const buildTitle = (build) => `${build.template_name}:${build.tags.join(", ") || "latest"}`;
/** "" for a release without one. @param {Variant} variant */
export const tagOf = ({ reference }) =>
  reference.includes("@") ? "" : reference.slice(reference.indexOf(":") + 1);

/** @param {Build} build */
export function timeTaken({ started_at, completed_at }) {
  if (!started_at || !completed_at) return "";
  const seconds = (Date.parse(completed_at) - Date.parse(started_at)) / 1000;
  return seconds < 1 ? "under 1 s" : duration(seconds);
}

/**
 * @param {AbortSignal} signal
 * @param {string} target
 * @param {() => import("../../lib/dom.js").Child} empty
 */
export function buildTable(signal, target, empty) {
  return pagedTable(signal, target, {
    label: "Builds",
    key: (/** @type {Build} */ build) => build.job_id,
    columns: [
      { title: "Build", cell: (build) => h("a", { href: buildAddress(build) }, buildTitle(build)) },
      { title: "State", cell: buildBadge },
      { title: "Took", class: "nowrap optional", cell: timeTaken },
      { title: "Started", class: "muted nowrap", cell: (build) => when(build.created_at) },
    ],
    empty,
  });
}
