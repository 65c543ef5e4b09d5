// The dialog that creates a sandbox.
import { listAll, operate, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { mebibytes } from "../../lib/format.js";
import { navigate } from "../../lib/router.js";
import { words } from "../../lib/text.js";
import { formDialog } from "../../ui/dialog.js";
import { checkbox, field, input, select, textarea } from "../../ui/form.js";
import { parseRule } from "./policy.js";

const STOCK_TEMPLATE = "seed";
const MEMORY_SIZES_MIB = [512, 1024, 2048, 4096, 8192];

/** @param {import("../../ui/form.js").Values} values */
function requestOf(values) {
  return {
    template: values.template,
    name: values.name.trim() || null,
    resources: { vcpu: Number(values.vcpu), memory_mib: Number(values.memory) },
    network_policy: {
      egress: { default_action: "deny", allow: words(values.hosts).map(parseRule) },
      tls_interception: values.intercept ? "on" : "off",
    },
  };
}

export async function createSandbox() {
  /** @type {{variants: {reference: string}[]}[]} */
  const templates = await listAll("/v1/templates");
  const references = templates.flatMap(({ variants }) =>
    variants.map(({ reference }) => reference.replace(/:latest$/, "")),
  );
  const created = await formDialog({
    title: "New sandbox",
    action: "Create",
    fields: [
      field("Name", input("name", { placeholder: "Optional" })),
      field(
        "Template",
        select(
          "template",
          [...new Set(references)].map((name) => [name, name]),
          STOCK_TEMPLATE,
          { required: true },
        ),
      ),
      h(
        "div",
        { class: "row" },
        field(
          "vCPUs",
          input("vcpu", { type: "number", value: 1, min: 1, max: 32, required: true }),
        ),
        field(
          "Memory",
          select(
            "memory",
            MEMORY_SIZES_MIB.map((size) => [String(size), mebibytes(size)]),
          ),
        ),
      ),
      field(
        "Allowed hosts",
        textarea("hosts", { placeholder: "example.com\n*.example.org\ndb.example.com:5432" }),
        "All else is refused. You can allow more later, from the sandbox's network log.",
      ),
      checkbox("intercept", "Intercept HTTPS, to log each request", true),
    ],
    submit: (values) => operate("POST", "/v1/sandboxes", { body: requestOf(values) }),
  });
  if (created) navigate(path`#/sandboxes/${created.sandbox_id}`);
}
