// Secrets. A value goes from its dialog to the server, which never gives it back.
import { api, idempotencyKey, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { may } from "../lib/session.js";
import { words } from "../lib/text.js";
import { confirmDialog, formDialog } from "../ui/dialog.js";
import { field, input } from "../ui/form.js";
import { icon } from "../ui/icons.js";
import { button, copyable, emptyState, pageHeader, rowAction, when } from "../ui/parts.js";
import { pagedTable } from "../ui/table.js";
import { toast } from "../ui/toast.js";

/**
 * @typedef {{credential_reference_id: string, name: string | null, hosts: string[], version:
 *   number, updated_at: string}} Secret
 */

const SECRETS = "/v1/credential-references";

/** @param {Secret} secret */
const nameOf = (secret) => secret.name ?? secret.credential_reference_id;
/** @param {Secret} secret */
const pathOf = (secret) => SECRETS + path`/${secret.credential_reference_id}`;

/** @param {string} hint */
function valueField(hint) {
  return field("Value", input("value", { type: "password", required: true }), hint);
}

function add() {
  const request = { provider: "local", request_id: idempotencyKey() };
  return formDialog({
    title: "New secret",
    action: "Store",
    fields: [
      field("Name", input("name", { required: true, placeholder: "GIT_TOKEN" })),
      valueField("Nobody can read it again, here or by the API."),
      field(
        "Hosts",
        input("hosts", { placeholder: "git.example.com, *.example.org" }),
        "If you name any, no policy can send it elsewhere.",
      ),
    ],
    async submit({ name, value, hosts }) {
      await api("POST", SECRETS, {
        body: { ...request, name: name.trim(), value: value.trim(), hosts: words(hosts) },
      });
      toast(`Stored ${name.trim()}.`);
    },
  });
}

/** @param {Secret} secret */
function replace(secret) {
  return formDialog({
    title: `Replace ${nameOf(secret)}`,
    action: "Replace",
    fields: valueField("Running sandboxes use the new value at once."),
    async submit({ value }) {
      await api("PUT", pathOf(secret), { body: { value: value.trim() } });
      toast(`Replaced ${nameOf(secret)}.`);
    },
  });
}

/** @param {Secret} secret */
function remove(secret) {
  return confirmDialog({
    title: `Delete ${nameOf(secret)}?`,
    text: "Its value is lost. A secret that a sandbox uses cannot be deleted.",
    action: "Delete",
    submit: () => api("DELETE", pathOf(secret)),
  });
}

/** @param {import("../lib/router.js").Page} page */
export function secretsPage(page) {
  /** @type {ReturnType<typeof pagedTable>} */
  const list = pagedTable(page.signal, SECRETS, {
    label: "Secrets",
    key: (/** @type {Secret} */ secret) => secret.credential_reference_id,
    columns: [
      { title: "Name", class: "mono", cell: nameOf },
      {
        title: "Hosts",
        cell: (secret) =>
          secret.hosts.join(", ") || h("span", { class: "muted" }, "Any that a policy names"),
      },
      { title: "Version", class: "optional", cell: (secret) => secret.version },
      {
        title: "Changed",
        class: "muted nowrap optional",
        cell: (secret) => when(secret.updated_at),
      },
      {
        title: "Actions",
        class: "actions",
        cell: (secret) =>
          may("member") && [
            rowAction("Replace", nameOf(secret), () => replace(secret).then(list.refresh)),
            rowAction("Delete", nameOf(secret), () => remove(secret).then(list.refresh), "danger"),
          ],
      },
    ],
    empty: () =>
      emptyState(
        "secret",
        "No secrets yet",
        "A secret is added to a sandbox's HTTPS requests outside its VM, so the code inside uses it and never sees it.",
        may("member") && [
          button("Store your first secret", () => add().then(list.refresh), { class: "primary" }),
          copyable("airlock create --secret GIT_TOKEN@git.example.com"),
        ],
      ),
  });
  fill(
    page.root,
    pageHeader(
      "Secrets",
      "Tokens that sandboxes use but never see.",
      may("member") &&
        button([icon("plus"), "New secret"], () => add().then(list.refresh), { class: "primary" }),
    ),
    h("div", { class: "card" }, list.element),
  );
}
