// The dialogs that start a build. Each leads to its log.
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { navigate } from "../../lib/router.js";
import { formDialog } from "../../ui/dialog.js";
import { checkbox, field, input, textarea } from "../../ui/form.js";
import { buildAddress, buildsPath } from "./record.js";

/** @typedef {import("../../ui/form.js").Values} Values */

const DEFAULT_REGISTRY = "docker.io";
const EXAMPLE = "FROM python:3.12-slim\nRUN pip install pandas";

/**
 * @param {string} title @param {string} action @param {string} name
 * @param {HTMLElement[]} fields @param {(values: Values) => object} requestOf
 */
async function startBuild(title, action, name, fields, requestOf) {
  // A name that begins with a dot could lead to another route.
  const reference = input("reference", {
    value: name,
    required: true,
    pattern: "\\s*[^.:\\s].*",
    placeholder: "app or app:v2",
  });
  const accepted = await formDialog({
    title,
    action,
    fields: [field("Template name", reference), ...fields],
    submit(values) {
      const [template, ...tag] = values.reference.trim().split(":");
      return api("POST", buildsPath(template), {
        body: { ...requestOf(values), publish_tags: [tag.join(":") || "latest"] },
      });
    },
  });
  if (accepted) navigate(buildAddress(accepted));
}

/** As Docker has it: a first part with a dot or a port is a host. @param {string} image */
function registryOf(image) {
  return /^([^/]*[.:][^/]*|localhost)\//.exec(image)?.[1] ?? DEFAULT_REGISTRY;
}

/** @param {Values} values */
function pullRequest({ image, username, password }) {
  const login = { username: username.trim(), password };
  return {
    plan: {
      source: "image",
      steps: [{ do: "from", image: image.trim(), label: `FROM ${image.trim()}` }],
    },
    registry_logins: login.username ? { [registryOf(image.trim())]: login } : null,
  };
}

export function pullImage(name = "") {
  const fields = [
    field(
      "Image",
      input("image", { required: true, placeholder: "registry.example.com/team/app:1.4" }),
    ),
    h(
      "div",
      { class: "row" },
      field("Registry user", input("username", { placeholder: "If it is private" })),
      field("Password or token", input("password", { type: "password" })),
    ),
  ];
  return startBuild("Pull an image", "Pull", name, fields, pullRequest);
}

export function buildDockerfile(name = "") {
  const fields = [
    field(
      "Dockerfile",
      textarea("dockerfile", { required: true, rows: 10, wrap: "off", placeholder: EXAMPLE }),
      ["To copy files from a folder, use ", h("code", null, "airlock template build"), "."],
    ),
    checkbox("force", "Run every step, even if it is cached"),
  ];
  return startBuild("Build a Dockerfile", "Build", name, fields, ({ dockerfile, force }) => ({
    dockerfile,
    force: Boolean(force),
  }));
}
