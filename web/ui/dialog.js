// Modal dialogs. They hold the focus, close on Escape or when the page is left, and give the focus
// back.
//
//   formDialog({ title: "New key", fields: [field(…)], action: "Create", submit: async (values) => { await api(…); } });
//   confirmDialog({ title: "Revoke ci?", text: "…", action: "Revoke", submit: () => api(…) });
//   infoDialog("Your key", copyable(token));
//
// A form stays open while `submit` runs, and shows what that throws. Each function returns a
// promise: of what `submit` returned, once the dialog has closed, or of undefined if the user left
// it.
import { h, parkFocus } from "../lib/dom.js";
import { form } from "./form.js";
import { button } from "./parts.js";
import { toastError } from "./toast.js";

/** @typedef {import("../lib/dom.js").Child} Child */

let dialogCount = 0;

/**
 * @param {string} title
 * @param {(dialog: HTMLDialogElement) => Child} content
 * @returns {Promise<void>}
 */
function open(title, content) {
  const id = `dialog-${++dialogCount}`;
  const opener = document.activeElement;
  /** @type {Element[]} */
  const around = [];
  for (let parent = opener?.parentElement; parent; parent = parent.parentElement)
    around.push(parent);
  const dialog = h("dialog", { "aria-labelledby": id }, h("h2", { id }, title));
  dialog.append(h("div", { class: "stack" }, content(dialog)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      // The browser returns the focus itself, unless a live update has replaced the opener.
      if (!opener?.isConnected) {
        const like = [...document.querySelectorAll("button")].find(
          (other) =>
            other.textContent === opener?.textContent && other.ariaLabel === opener.ariaLabel,
        );
        if (like) like.focus();
        else parkFocus(around.find((parent) => parent.isConnected) ?? document.body);
      }
      resolve();
    });
  });
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/**
 * @template Result
 * @param {{title: string, fields: Child, action: string, danger?: boolean,
 *   submit: (values: import("./form.js").Values) => Result | Promise<Result>}} options
 */
export async function formDialog({ title, fields, action, danger, submit }) {
  /** @type {Result | undefined} */
  let result;
  await open(title, (dialog) => {
    const cancel = button("Cancel", () => dialog.close());
    /** @param {import("./form.js").Values} values */
    async function send(values) {
      // What has been sent goes on without the dialog.
      cancel.textContent = "Hide";
      try {
        result = await submit(values);
        dialog.close();
      } catch (error) {
        cancel.textContent = "Cancel";
        if (dialog.open) throw error;
        toastError(error);
      }
    }
    return form(
      fields,
      h("button", { class: danger ? "primary danger" : "primary" }, action),
      send,
      cancel,
    );
  });
  return result;
}

/**
 * For what cannot be undone. The focus starts on Cancel.
 * @template Result
 * @param {{title: string, text: Child, action: string, submit: () => Result | Promise<Result>}}
 *   options
 */
export function confirmDialog({ text, ...options }) {
  return formDialog({ ...options, fields: h("p", null, text), danger: true });
}

/** @param {string} title @param {Child[]} content */
export function infoDialog(title, ...content) {
  return open(title, (dialog) => [
    h("div", { class: "stack" }, content),
    h(
      "footer",
      { class: "row" },
      button("Close", () => dialog.close()),
    ),
  ]);
}
