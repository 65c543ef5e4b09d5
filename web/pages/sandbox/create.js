// The dialog that creates a sandbox.
import { operate, path } from "../../lib/api.js";
import { navigate } from "../../lib/router.js";
import { words } from "../../lib/text.js";
import { formDialog } from "../../ui/dialog.js";
import { checkbox, field, input, textarea } from "../../ui/form.js";
import { resourceFields, resourcesOf, templateField } from "../template/choice.js";
import { parseRule } from "./policy.js";

/** @param {import("../../ui/form.js").Values} values */
function requestOf(values) {
  return {
    template: values.template,
    name: values.name.trim() || null,
    resources: resourcesOf(values),
    network_policy: {
      egress: { default_action: "deny", allow: words(values.hosts).map(parseRule) },
      tls_interception: values.intercept ? "on" : "off",
    },
  };
}

export async function createSandbox() {
  const created = await formDialog({
    title: "New sandbox",
    action: "Create",
    fields: [
      field("Name", input("name", { placeholder: "Optional" })),
      await templateField(),
      resourceFields(),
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
