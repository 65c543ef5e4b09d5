// Matches the address after "#" against the table in routes.js. A page is a function:
//
//   /** @param {Page} page */
//   export function keysPage(page) { fill(page.root, pageHeader("Keys"), …); }
//
// It may be async, and what it throws is shown in its place. `page.signal` aborts when the user
// leaves: give it to requests, polls and listeners. Link with href: path`#/templates/${name}`, or
// call `navigate`.

/**
 * @typedef {object} Page
 * @property {HTMLElement} root
 * @property {Record<string, string>} params the decoded `:name` parts of the route's path
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal
 */
/**
 * @typedef {object} Route
 * @property {string} path such as "/templates/:name"
 * @property {string} title
 * @property {import("./session.js").Role} role the least that may see it
 * @property {(page: Page) => void | Promise<void>} show
 * @property {import("../ui/icons.js").IconName} [icon] puts it in the navigation
 */

/** @param {string} address such as "#/keys" */
export function navigate(address) {
  location.hash = address;
}

/**
 * Notes a page's state in the address, for a reload or a bookmark, without showing it anew.
 * @param {string} address
 */
export function remember(address) {
  history.replaceState(null, "", address);
}

/** @param {string} text @returns {string[] | null} */
function segmentsOf(text) {
  try {
    const segments = text.split("/").filter(Boolean).map(decodeURIComponent);
    // In a request's path, these would lead to another route of the API.
    return segments.some((segment) => segment === "." || segment === "..") ? null : segments;
  } catch {
    return null;
  }
}

/** The first route stands for the empty address. @param {Route[]} routes @param {string} hash */
export function match(routes, hash) {
  const [, where = "", search = ""] = /^#?([^?]*)\??(.*)$/s.exec(hash) ?? [];
  const segments = segmentsOf(where.length > 1 ? where : routes[0].path);
  for (const route of routes) {
    const pattern = route.path.split("/").filter(Boolean);
    if (segments?.length !== pattern.length) continue;
    if (!pattern.every((part, at) => part.startsWith(":") || part === segments[at])) continue;
    const named = pattern.flatMap((part, at) =>
      part.startsWith(":") ? [[part.slice(1), segments[at]]] : [],
    );
    return { route, params: Object.fromEntries(named), query: new URLSearchParams(search) };
  }
  return null;
}
