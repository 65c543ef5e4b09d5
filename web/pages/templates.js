// The list of templates, and of all their builds.
import { path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { may } from "../lib/session.js";
import { button, card, copyable, emptyState, pageHeader, when } from "../ui/parts.js";
import { pagedTable } from "../ui/table.js";
import { buildDockerfile, pullImage } from "./template/create.js";
import { buildTable, STOCK_NAMES, tagOf } from "./template/record.js";

/** @typedef {import("./template/record.js").Template} Template */

/** @param {Template} template */
function aboutOf({ name, description }) {
  return description || (STOCK_NAMES.includes(name) && "The stock template");
}

/** @param {Template} template */
function sizeOf({ variants }) {
  const size = (variants.find((variant) => tagOf(variant) === "latest") ?? variants[0])
    ?.artifact_size_bytes;
  return size ? bytes(size) : "—";
}

function firstSteps() {
  return emptyState(
    "template",
    "No builds in the last week",
    [
      "Any container image or Dockerfile can become a template, with no Docker. ",
      may("member")
        ? "Start above, or in a folder with a Dockerfile."
        : "Those that your team builds will be listed here.",
    ],
    may("member") && copyable("airlock template build app ."),
  );
}

/** @param {import("../lib/router.js").Page} page */
export function templatesPage(page) {
  const list = pagedTable(page.signal, "/v1/templates", {
    label: "Templates",
    key: (/** @type {Template} */ template) => template.name,
    columns: [
      {
        title: "Name",
        cell: (template) => [
          h("a", { href: path`#/templates/${template.name}` }, template.name),
          h("small", { class: "muted below" }, aboutOf(template)),
        ],
      },
      { title: "Tags", cell: ({ variants }) => variants.map(tagOf).filter(Boolean).join(", ") },
      { title: "Image", class: "nowrap optional", cell: sizeOf },
      {
        title: "Changed",
        class: "muted nowrap optional",
        cell: (template) => when(template.updated_at),
      },
    ],
    empty: () =>
      emptyState(
        "template",
        "No templates",
        "The stock template appears once a worker has joined.",
      ),
  });
  fill(
    page.root,
    pageHeader(
      "Templates",
      "What sandboxes start from.",
      may("member") && [
        button("Pull an image", pullImage),
        button("Build a Dockerfile", buildDockerfile, { class: "primary" }),
      ],
    ),
    h("div", { class: "card" }, list.element),
    card("Builds", buildTable(page.signal, "/admin/api/v1/builds", firstSteps).element),
  );
}
