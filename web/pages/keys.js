// Service keys.
import { api, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { roleName } from "../lib/format.js";
import { may, ROLES, session } from "../lib/session.js";
import { confirmDialog, formDialog, infoDialog } from "../ui/dialog.js";
import { field, input, select } from "../ui/form.js";
import { icon } from "../ui/icons.js";
import {
  badge,
  button,
  copyable,
  emptyState,
  notice,
  pageHeader,
  rowAction,
  when,
} from "../ui/parts.js";
import { pagedTable } from "../ui/table.js";

/**
 * @typedef {object} Key
 * @property {string} id
 * @property {string} name
 * @property {import("../lib/session.js").Role} role
 * @property {boolean} trusted
 * @property {"active" | "expired" | "revoked"} state
 * @property {string} token_suffix
 * @property {string | null} user_id
 * @property {string} created_by
 * @property {string | null} expires_at
 * @property {string | null} last_used_at
 */

const DEFAULT_DAYS = 90;
const LIVES_IN_DAYS = [7, 30, DEFAULT_DAYS, 365];

const keysPath = () => path`/admin/api/v1/orgs/${session.me.org.id}/api-keys`;

/** A member's key can make none, or it could outlive itself. */
function mayCreate() {
  return may(session.me.key ? "administrator" : "member");
}

/** @param {Key} key */
function mayRevoke(key) {
  return (
    key.state === "active" && (key.user_id !== null || may(key.trusted ? "operator" : key.role))
  );
}

/** @param {() => void} refresh */
async function create(refresh) {
  /** @type {[string, string][]} */
  const lives = LIVES_IN_DAYS.map((days) => [`${days * 24}h`, `In ${days} days`]);
  /** @type {Promise<Key & {token: string}> | undefined} */
  let making;
  await formDialog({
    title: "New key",
    action: "Create",
    fields: [
      field("Name", input("name", { required: true, placeholder: "ci" })),
      field(
        "Role",
        select(
          "role",
          ROLES.filter(may).map((role) => [role, roleName(role)]),
          "member",
        ),
        "A member can create, enter and delete sandboxes.",
      ),
      field("Expires", select("life", [...lives, ["", "Never"]], `${DEFAULT_DAYS * 24}h`)),
    ],
    submit: ({ name, role, life }) =>
      (making = api("POST", keysPath(), {
        body: { name: name.trim(), role, expires_in: life || null },
      })),
  });
  // The dialog may have been hidden before the answer came. It reports a failure itself.
  const made = await making?.catch(() => null);
  refresh();
  if (!made) return;
  await infoDialog(
    `The key ${made.name}`,
    notice("warn", "Copy it now. It will not be shown again."),
    copyable(made.token),
    h("p", { class: "muted" }, "Use it as AIRLOCK_TOKEN, SPACE_API_TOKEN or E2B_API_KEY."),
  );
}

/** @param {Key} key */
function revoke(key) {
  const isOwn = key.id === session.me.key?.id;
  return confirmDialog({
    title: `Revoke ${key.name}?`,
    text: [
      "Whatever uses it is refused from its next request on.",
      isOwn && " You are logged in by it, so this logs you out.",
    ],
    action: "Revoke",
    submit: () => api("DELETE", keysPath() + path`/${key.id}`),
  });
}

/** @param {() => unknown} add */
function firstSteps(add) {
  const about =
    "A key lets a script, an SDK or an agent use this server, with a role and an expiry of its own.";
  if (!mayCreate())
    return emptyState("key", "No keys of yours", `${about} Ask an administrator for one.`);
  return emptyState(
    "key",
    "No keys yet",
    about,
    button("Create your first key", add, { class: "primary" }),
    copyable("airlock key create ci --expires 90d"),
  );
}

/** @param {import("../lib/router.js").Page} page */
export function keysPage(page) {
  const add = () => create(list.refresh);
  /** @type {ReturnType<typeof pagedTable>} */
  const list = pagedTable(page.signal, keysPath(), {
    label: "Keys",
    key: (/** @type {Key} */ key) => key.id,
    columns: [
      {
        title: "Name",
        cell: (key) => [
          key.name,
          h("small", { class: "muted below" }, `ends in ${key.token_suffix}`),
        ],
      },
      {
        title: "State",
        cell: (key) => badge(key.state, key.state === "active" ? "good" : "plain"),
      },
      {
        title: "Role",
        class: "nowrap",
        cell: (key) => [roleName(key.role), key.trusted && ", trusted"],
      },
      { title: "Made by", class: "optional", cell: (key) => key.created_by },
      {
        title: "Last used",
        class: "muted nowrap optional",
        cell: (key) => when(key.last_used_at, "never"),
      },
      {
        title: "Expires",
        class: "muted nowrap optional",
        cell: (key) => (key.state === "revoked" ? "—" : when(key.expires_at, "never")),
      },
      {
        title: "Actions",
        class: "actions",
        cell: (key) =>
          mayRevoke(key) &&
          rowAction("Revoke", key.name, () => revoke(key).then(list.refresh), "danger"),
      },
    ],
    empty: () => firstSteps(add),
  });
  fill(
    page.root,
    pageHeader(
      "Keys",
      may("administrator")
        ? "The tokens of this organisation's scripts and SDKs."
        : "Your own tokens for scripts and SDKs.",
      mayCreate() && button([icon("plus"), "New key"], add, { class: "primary" }),
    ),
    h("div", { class: "card" }, list.element),
  );
}
