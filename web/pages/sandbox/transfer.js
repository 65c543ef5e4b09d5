// Moves a file's contents between the guest and the user. They are only ever shown as text, or
// saved as bytes.
import { request } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { bytes } from "../../lib/format.js";
import { oneLine } from "../../lib/text.js";
import { infoDialog } from "../../ui/dialog.js";
import { notice } from "../../ui/parts.js";

/** @typedef {import("./files.js").Entry} Entry */

const MAX_VIEWED_SIZE = 256 * 1024;
/** The browser holds a download until it is whole. */
const MAX_DOWNLOAD_SIZE = 512 * 2 ** 20;
const SAVE_WAIT_MS = 60_000;
const RAW = "application/octet-stream";

/** Null for what is not text. @param {Uint8Array} data */
function textOf(data) {
  const encoding =
    { "255,254": "utf-16le", "254,255": "utf-16be" }[data.subarray(0, 2).join()] ?? "utf-8";
  const text = new TextDecoder(encoding).decode(data);
  return text.includes("\0") ? null : text.replaceAll("\r\n", "\n");
}

/** @param {string} sandboxPath @param {Entry} entry */
export async function view(sandboxPath, entry) {
  const response = await request("POST", `${sandboxPath}/files:read`, {
    body: { path: entry.path, length: MAX_VIEWED_SIZE + 1 },
  });
  const data = new Uint8Array(await response.arrayBuffer());
  const text = textOf(data.subarray(0, MAX_VIEWED_SIZE));
  await infoDialog(
    oneLine(entry.name),
    text === null && notice("plain", "This file is not text."),
    text === "" && notice("plain", "This file is empty."),
    text &&
      data.length > MAX_VIEWED_SIZE &&
      notice("info", `These are the first ${bytes(MAX_VIEWED_SIZE)}.`),
    text &&
      h(
        "pre",
        { class: "log viewer", tabindex: 0, role: "region", "aria-label": "Contents" },
        text,
      ),
  );
}

/** A folder comes as a tar. @param {string} sandboxPath @param {Entry} entry */
export async function download(sandboxPath, entry) {
  const tooLarge = new Error(
    `The console downloads at most ${bytes(MAX_DOWNLOAD_SIZE)}. Use “airlock cp” for more`,
  );
  if (entry.size_bytes > MAX_DOWNLOAD_SIZE) throw tooLarge;
  const isFolder = entry.file_type === "directory";
  const response = await request(
    "GET",
    `${sandboxPath}/files/${isFolder ? "archive" : "content"}`,
    { query: { path: entry.path } },
  );
  const reader = /** @type {NonNullable<Response["body"]>} */ (response.body).getReader();
  const pieces = [];
  // The listed size is the guest's word, and a folder has none.
  for (let size = 0, piece = await reader.read(); !piece.done; piece = await reader.read()) {
    pieces.push(piece.value);
    size += piece.value.length;
    if (size > MAX_DOWNLOAD_SIZE) {
      await reader.cancel();
      throw tooLarge;
    }
  }
  // With this type, the address is no page even if someone opens it.
  const address = URL.createObjectURL(new Blob(pieces, { type: RAW }));
  h("a", { href: address, download: oneLine(entry.name) + (isFolder ? ".tar" : "") }).click();
  setTimeout(() => URL.revokeObjectURL(address), SAVE_WAIT_MS);
}

/** @param {string} sandboxPath @param {string} path @param {File} file */
export async function upload(sandboxPath, path, file) {
  await request("PUT", `${sandboxPath}/files/content`, {
    query: { path },
    body: file,
    headers: { "Content-Type": RAW },
  });
}
