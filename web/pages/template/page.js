// One template: its tags and releases, and its builds.
import { api, hasStatus, path } from "../../lib/api.js";
import { fill, h, update } from "../../lib/dom.js";
import { bytes, shape } from "../../lib/format.js";
import { poll } from "../../lib/live.js";
import { navigate } from "../../lib/router.js";
import { may } from "../../lib/session.js";
import { confirmDialog, formDialog, infoDialog } from "../../ui/dialog.js";
import { field, input } from "../../ui/form.js";
import {
  button,
  card,
  copyable,
  emptyState,
  errorNotice,
  facts,
  pageHeader,
  parentLink,
  rowAction,
  when,
} from "../../ui/parts.js";
import { table } from "../../ui/table.js";
import { buildDockerfile, pullImage } from "./create.js";
import { buildsPath, buildTable, STOCK_NAMES, tagOf } from "./record.js";

/** @typedef {import("./record.js").Variant} Variant */

const REFRESH_MS = 3000;
const SHORT_DIGEST = "sha256:".length + 12;

/** @param {string[]} lines */
function listing(lines) {
  return (
    lines.length > 0 &&
    h(
      "div",
      { class: "mono" },
      lines.map((line) => h("div", null, line)),
    )
  );
}

/** @param {string} reference */
async function inspect(reference) {
  const { digest, config, provenance } = await api("GET", path`/v1/templates/${reference}/release`);
  /** @type {{do: string, label?: string}[]} */
  const steps = provenance?.steps ?? [];
  await infoDialog(
    reference,
    copyable(`airlock create -t ${reference}`),
    facts([
      ["Digest", h("span", { class: "mono" }, digest)],
      ["User", config.user || "root"],
      ["Folder", config.workdir],
      [
        "Variables",
        listing(Object.entries(config.env ?? {}).map(([name, value]) => `${name}=${value}`)),
      ],
      ["Steps", listing(steps.map((step) => step.label ?? step.do))],
    ]),
  );
}

/** @param {string} name @param {Variant} variant */
function addTag(name, variant) {
  return formDialog({
    title: `Tag ${variant.reference}`,
    action: "Tag",
    fields: field(
      "Tag",
      input("tag", { required: true, pattern: "\\s*[^.\\s].*", placeholder: "stable" }),
      "If the tag exists, it moves here.",
    ),
    submit: ({ tag }) =>
      api("PUT", path`/v1/templates/${name}/tags/${tag.trim()}`, {
        body: { target: variant.reference },
      }),
  });
}

/** A template, a tag or a release. @param {string} reference @param {string} what */
function remove(reference, what) {
  return confirmDialog({
    title: `Delete ${reference}?`,
    text: `${what} can no longer be named. Sandboxes and checkpoints that came from it keep working.`,
    action: "Delete",
    submit: () => api("DELETE", path`/v1/templates/${reference}`).then(() => true),
  });
}

/** @param {string} name @param {() => void} refresh */
function variantTable(name, refresh) {
  /** @param {Variant} variant */
  function actions(variant) {
    const { reference } = variant;
    const tag = tagOf(variant);
    const isFixed = STOCK_NAMES.includes(name) && tag === "latest";
    return [
      rowAction("Inspect", reference, () => inspect(reference)),
      may("member") && rowAction("Tag", reference, () => addTag(name, variant).then(refresh)),
      may("member") &&
        !isFixed &&
        rowAction(
          "Delete",
          reference,
          () => remove(reference, tag ? "The tag" : "The release").then(refresh),
          "danger",
        ),
    ];
  }
  return table({
    label: "Releases",
    key: (/** @type {Variant} */ variant) => variant.reference,
    columns: [
      { title: "Tag", cell: (variant) => tagOf(variant) || h("span", { class: "muted" }, "none") },
      {
        title: "Digest",
        class: "mono muted nowrap",
        cell: (variant) => variant.content_hash.slice(0, SHORT_DIGEST),
      },
      {
        title: "Image",
        class: "nowrap optional",
        cell: ({ artifact_size_bytes: size }) => (size ? bytes(size) : "—"),
      },
      {
        title: "Default size",
        class: "nowrap optional",
        cell: (variant) => shape(variant.resources),
      },
      { title: "Built", class: "muted nowrap optional", cell: (variant) => when(variant.built_at) },
      { title: "Actions", class: "actions", cell: actions },
    ],
    empty: () =>
      emptyState(
        "template",
        "No releases",
        "A template gets its first once a build of it succeeds.",
      ),
  });
}

/** @param {import("../../lib/router.js").Page} page */
export function templatePage(page) {
  const { name } = page.params;
  const problem = h("div");
  const variants = variantTable(name, () => refresh());
  const builds = buildTable(page.signal, buildsPath(name), () =>
    h("p", { class: "muted padded" }, "No builds in the last week."),
  );
  const removal = button(
    "Delete",
    async () =>
      (await remove(name, "The template, with all its releases,")) && navigate("#/templates"),
    {
      class: "danger",
      hidden: true,
    },
  );

  /** Its builds may come before it. @param {AbortSignal} signal */
  async function load(signal) {
    /** @type {import("./record.js").Template | null} */
    const template = await api("GET", path`/v1/templates/${name}`, { signal }).catch((error) =>
      hasStatus(error, 404) ? null : Promise.reject(error),
    );
    fill(problem);
    removal.hidden = !template;
    variants.show(template?.variants ?? []);
  }
  const refresh = poll(page.signal, REFRESH_MS, load, (error) =>
    update(problem, errorNotice(error)),
  );
  const isOwn = !STOCK_NAMES.includes(name);
  fill(
    page.root,
    pageHeader(
      [parentLink("#/templates", "Templates"), h("span", { class: "name" }, name)],
      !isOwn && "The stock template. To add to it, start a Dockerfile with FROM template:base.",
      may("member") &&
        isOwn && [
          removal,
          button("Pull an image", () => pullImage(name)),
          button("Build a Dockerfile", () => buildDockerfile(name), { class: "primary" }),
        ],
    ),
    problem,
    card("Releases", variants.element),
    card("Builds", builds.element),
  );
}
