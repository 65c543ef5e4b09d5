// The fields by which a dialog chooses a template, and a size other than its own.
import { listAll } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { field, input, select } from "../../ui/form.js";

const STOCK_REFERENCE = "seed:latest";

export async function templateField() {
  /** @type {import("./record.js").Template[]} */
  const templates = await listAll("/v1/templates");
  const references = templates.flatMap(({ variants }) =>
    variants.map(({ reference }) => reference),
  );
  return field(
    "Template",
    select(
      "template",
      [...new Set(references)].map((reference) => [reference, reference]),
      STOCK_REFERENCE,
      { required: true },
    ),
  );
}

export function resourceFields() {
  const optional = { type: "number", min: 1, placeholder: "The template's" };
  return h(
    "div",
    { class: "row" },
    field("vCPUs", input("vcpu", optional)),
    field("Memory in MiB", input("memory", optional)),
  );
}

/** An empty field is left to the template. @param {import("../../ui/form.js").Values} values */
export function resourcesOf({ vcpu, memory }) {
  return { vcpu: Number(vcpu) || undefined, memory_mib: Number(memory) || undefined };
}
