// The files tab. A listing counts as use of the sandbox, so it is never repeated unasked.
import { api } from "../../lib/api.js";
import { fill, h, update } from "../../lib/dom.js";
import { bytes, plural } from "../../lib/format.js";
import { poll } from "../../lib/live.js";
import { oneLine } from "../../lib/text.js";
import { confirmDialog, formDialog } from "../../ui/dialog.js";
import { field, input } from "../../ui/form.js";
import { icon } from "../../ui/icons.js";
import { button, emptyState, errorNotice, when, whileBusy } from "../../ui/parts.js";
import { table } from "../../ui/table.js";
import { toast, toastError } from "../../ui/toast.js";
import { notRunning } from "./actions.js";
import { SETTLED_STATES } from "./record.js";
import { download, upload, view } from "./transfer.js";

/** @typedef {import("./record.js").LiveSandbox} LiveSandbox */
/**
 * @typedef {object} Entry
 * @property {string} path
 * @property {string} name
 * @property {string} file_type
 * @property {string} [target_file_type]
 * @property {string | null} symlink_target
 * @property {number} size_bytes
 * @property {string} modified_at
 */

const MAX_ROWS = 500;
const HOME = "~";

/** @param {Entry} entry */
function typeOf(entry) {
  return entry.target_file_type ?? entry.file_type;
}

/**
 * The API takes no path with a control character, and U+FFFD stands for bytes that JSON cannot
 * carry.
 * @param {Entry} entry
 */
function isReachable({ name }) {
  return ![...name].some(
    (character) => character < " " || character === "\x7f" || character === "\ufffd",
  );
}

class FileBrowser {
  /** @type {Entry[]} */
  entries = [];
  /** Where the last listing succeeded. */
  folder = HOME;
  /** The sandbox has been found not running since the last listing. */
  owesListing = false;
  problem = h("div");
  bound = h("p", { class: "pager muted" });
  crumbs = h("nav", { class: "crumbs mono", "aria-label": "Folder" });
  filter = input("filter", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter by name",
    oninput: () => this.draw(),
  });
  refresh = () => {};

  /** @param {LiveSandbox} sandbox */
  constructor(sandbox) {
    this.sandbox = sandbox;
    this.wanted = HOME;
    this.list = table({
      label: "Files",
      // With all that the row's buttons remember.
      key: (/** @type {Entry} */ entry) =>
        JSON.stringify([entry.path, entry.file_type, typeOf(entry), entry.size_bytes]),
      columns: [
        { title: "Name", cell: (entry) => this.nameCell(entry) },
        {
          title: "Size",
          class: "number muted optional",
          cell: (entry) => entry.file_type === "file" && bytes(entry.size_bytes),
        },
        { title: "Changed", class: "muted optional", cell: (entry) => when(entry.modified_at) },
        { title: "Actions", class: "actions", cell: (entry) => this.actionsCell(entry) },
      ],
      empty: () =>
        this.entries.length
          ? emptyState("folder", "No name fits", "Clear the filter to see the whole folder.")
          : emptyState(
              "folder",
              "This folder is empty",
              "Upload files here, or copy whole folders with “airlock cp”.",
            ),
    });
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    const uploader = button("Upload", () => picker.click());
    picker.addEventListener("change", () => {
      const files = [...(picker.files ?? [])];
      picker.value = "";
      whileBusy(uploader, () => this.upload(files)).catch(toastError);
    });
    const tools = [
      this.filter,
      button("Refresh", () => this.refresh()),
      button("New folder", () => this.makeFolder()),
      uploader,
      picker,
    ];
    this.parts = [
      h("header", null, this.crumbs, h("div", { class: "row" }, tools)),
      this.problem,
      this.list.element,
      this.bound,
    ];
  }

  /** @param {string} verb @param {object} body @param {AbortSignal} [signal] */
  call(verb, body, signal) {
    return api("POST", `${this.sandbox.path}/files:${verb}`, { body, signal });
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    this.owesListing = false;
    if (!(await this.sandbox.isRunning())) {
      this.owesListing = true;
      return;
    }
    const path =
      this.wanted === HOME
        ? (await this.call("stat", { path: HOME }, signal)).entry.path
        : this.wanted;
    /** @type {{entries: Entry[]}} */
    const { entries } = await this.call("list", { path }, signal);
    const moved = path !== this.folder;
    const hadFocus =
      this.list.element.contains(document.activeElement) ||
      this.crumbs.contains(document.activeElement);
    if (moved) this.filter.value = "";
    this.folder = this.wanted = path;
    this.entries = entries.sort(
      (a, b) => Number(typeOf(b) === "directory") - Number(typeOf(a) === "directory"),
    );
    fill(this.problem);
    this.draw();
    if (moved && hadFocus)
      this.crumbs.querySelector(/** @type {"button"} */ ("[aria-current]"))?.focus();
  }

  /** @param {unknown} error */
  fail(error) {
    this.wanted = this.folder;
    fill(this.problem, errorNotice(error));
    this.drawCrumbs();
    this.list.element.hidden = this.folder === HOME;
  }

  /** @param {string} folder */
  open(folder) {
    this.wanted = folder;
    this.refresh();
  }

  drawCrumbs() {
    const names = ["", ...(this.folder === HOME ? [] : this.folder.split("/").filter(Boolean))];
    const crumbs = names.map((name, at) => {
      const current = at === names.length - 1 && "location";
      const open = () => this.open(names.slice(0, at + 1).join("/") || "/");
      return button(`${oneLine(name)}/`, open, {
        class: "quiet",
        "aria-current": current,
        "aria-label": !at && "Root folder",
      });
    });
    fill(this.crumbs, crumbs);
  }

  draw() {
    const part = this.filter.value.trim().toLowerCase();
    const fitting = this.entries.filter(({ name }) => name.toLowerCase().includes(part));
    this.drawCrumbs();
    this.list.element.hidden = false;
    this.list.show(fitting.slice(0, MAX_ROWS));
    update(
      this.bound,
      fitting.length > MAX_ROWS &&
        `These are the first ${MAX_ROWS} of ${plural(fitting.length, "entry", "entries")}. Filter to find others.`,
    );
  }

  /** @param {Entry} entry */
  nameCell(entry) {
    const type = typeOf(entry);
    const name = h("span", { class: "name" }, oneLine(entry.name));
    const open = () =>
      type === "directory" ? this.open(entry.path) : view(this.sandbox.path, entry);
    return h(
      "div",
      { class: `entry ${type === "directory" ? "folder" : ""}` },
      icon(entry.file_type === "symlink" ? "link" : type === "directory" ? "folder" : "file"),
      isReachable(entry) && type !== "other" ? button(name, open, { class: "link" }) : name,
      entry.symlink_target &&
        h("small", { class: "muted name" }, `→ ${oneLine(entry.symlink_target)}`),
    );
  }

  /** @param {Entry} entry */
  actionsCell(entry) {
    if (!isReachable(entry)) return h("small", { class: "muted" }, "Use the terminal");
    const name = oneLine(entry.name);
    return [
      (typeOf(entry) === "file" || entry.file_type === "directory") &&
        button("Download", () => download(this.sandbox.path, entry), {
          class: "small quiet",
          "aria-label": `Download ${name}`,
        }),
      button("Delete", () => this.remove(entry), {
        class: "small quiet danger",
        "aria-label": `Delete ${name}`,
      }),
    ];
  }

  /** @param {Entry} entry */
  remove({ name, path, file_type }) {
    const recursive = file_type === "directory";
    return confirmDialog({
      title: `Delete ${oneLine(name)}?`,
      text: recursive
        ? "The folder and all that it holds are gone for good."
        : "It is gone for good.",
      action: "Delete",
      submit: () => this.call("remove", { path, recursive }).then(this.refresh),
    });
  }

  makeFolder() {
    return formDialog({
      title: "New folder",
      fields: field("Name", input("name", { required: true })),
      action: "Create",
      submit: ({ name }) =>
        this.call("mkdir", { path: `${this.folder}/${name.trim()}` }).then(this.refresh),
    });
  }

  /** @param {File[]} files */
  async upload(files) {
    const { folder } = this;
    const taken = files.filter((file) => this.entries.some(({ name }) => name === file.name));
    const question = {
      title: `Replace ${taken.length === 1 ? oneLine(taken[0].name) : plural(taken.length, "file")}?`,
      text: "What the folder now has under the same name will be lost.",
      action: "Replace",
      submit: () => true,
    };
    if (!files.length || (taken.length && !(await confirmDialog(question)))) return;
    try {
      for (const file of files) await upload(this.sandbox.path, `${folder}/${file.name}`, file);
      toast(`Uploaded ${plural(files.length, "file")}.`);
    } finally {
      this.refresh();
    }
  }
}

/**
 * The folder is remembered while other tabs are shown.
 * @param {LiveSandbox} sandbox
 * @returns {import("../../ui/tabs.js").Tab["show"]}
 */
export function filesTab(sandbox) {
  const browser = new FileBrowser(sandbox);
  return (signal) => {
    const element = h("section", { class: "card", "aria-label": "Files" });
    let shownState = "";
    browser.refresh = poll(
      signal,
      0,
      (own) => browser.load(own),
      (error) => browser.fail(error),
    );
    sandbox.watch(signal, ({ state }) => {
      if (state === "running" && browser.owesListing) browser.refresh();
      // A checkpoint passes through other states, and must not cost a listing.
      if (state === shownState || (shownState && !SETTLED_STATES.includes(state))) return;
      if (state !== "running") browser.owesListing = true;
      fill(
        element,
        state === "running" ? browser.parts : notRunning(sandbox, "folder", "browse its files"),
      );
      shownState = state;
    });
    return element;
  };
}
