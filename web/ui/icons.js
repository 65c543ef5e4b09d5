// Line icons on a grid of 20. They only decorate, so each needs a text or a label beside it.
import { svg } from "../lib/dom.js";

const PATHS = {
  sandbox: "M10 2.5 3.5 6v8l6.5 3.5 6.5-3.5V6zM3.5 6 10 9.5 16.5 6M10 9.5v8",
  template: "M10 3 2.5 7l7.5 4 7.5-4zM2.5 10.2l7.5 4 7.5-4M2.5 13.4l7.5 4 7.5-4",
  secret: "M4.5 9h11v8h-11zM7 9V6a3 3 0 0 1 6 0v3M10 12v2",
  pool: "M3.5 3.5h5v5h-5zM11.5 3.5h5v5h-5zM3.5 11.5h5v5h-5zM11.5 11.5h5v5h-5z",
  node: "M3 3.5h14v5H3zM3 11.5h14v5H3zM6 6h.5M6 14h.5",
  key: "M9 11a3.5 3.5 0 1 0 0 .01zM9 10.5h8.5v3M14.5 10.5v2.5",
  audit: "M4.5 2.5h11v15h-11zM7.5 6.5h5M7.5 10h5M7.5 13.5h3",
  folder: "M2.5 4.5H8l1.5 2h8v9h-15z",
  file: "M5 2.5h6.5L15 6v11.5H5zM11 2.5v4h4",
  link: "M4 16v-3a5 5 0 0 1 5-5h7M12.5 4.5 16 8l-3.5 3.5",
  terminal: "M2.5 4h15v12h-15zM6 8l2.5 2L6 12M10.5 12.5H14",
  network: "M10 2.5a7.5 7.5 0 1 0 .01 0zM2.5 10h15M10 2.5c-4 4-4 11 0 15 4-4 4-11 0-15",
  copy: "M7.5 7.5h9v9h-9zM4.5 12.5h-1v-9h9v1",
  plus: "M10 4v12M4 10h12",
  close: "M5 5l10 10M15 5 5 15",
  theme: "M16.5 11.5a7 7 0 1 1-8-8 5.7 5.7 0 0 0 8 8z",
  leave: "M8 3.5H4v13h4M8.5 10H17M14 7l3 3-3 3",
  alert: "M10 3 2.5 16.5h15zM10 8.5v3.5M10 14.2v.1",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg(
    "svg",
    { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
}
