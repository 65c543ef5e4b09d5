// The frame around every page: navigation, the account, and the page that the address names.
import { api, connection, hasStatus } from "../lib/api.js";
import { fill, h, update } from "../lib/dom.js";
import { roleName } from "../lib/format.js";
import { poll } from "../lib/live.js";
import { match } from "../lib/router.js";
import { may, session } from "../lib/session.js";
import { oneLine } from "../lib/text.js";
import { toggleTheme } from "../lib/theme.js";
import { closeDialogs } from "./dialog.js";
import { icon } from "./icons.js";
import { button, emptyState, errorNotice, notice, pageHeader } from "./parts.js";

/** @typedef {import("../lib/router.js").Route} Route */

const HEARTBEAT_MS = 10000;

export function brand() {
  return h(
    "div",
    { class: "brand" },
    h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }),
    "Airlock",
  );
}

/**
 * A key is marked as one, as its name could be anybody's address.
 * @param {import("../lib/session.js").Me} me
 */
export function identity({ user, key, org, role }) {
  return h(
    "p",
    { class: "identity" },
    h("strong", null, oneLine(user?.email ?? (key ? `Key ${key.name}` : "Local login"))),
    h("span", null, `Organisation ${oneLine(org.name)} · ${roleName(role)}`),
  );
}

/** @param {() => Promise<void>} logOut */
function account(logOut) {
  const { info } = session;
  return h(
    "div",
    { class: "account" },
    button([icon("theme"), h("span", null, "Switch theme")], toggleTheme, { class: "quiet" }),
    button([icon("leave"), h("span", null, "Log out")], logOut, { class: "quiet" }),
    h(
      "small",
      { class: "muted" },
      `Version ${info.version} · ${info.runtime}`,
      info.emulated && h("span", null, "Emulated VMs are no security boundary."),
    ),
  );
}

/**
 * Says when the server is lost. It also asks by itself, so that a quiet page learns of that, or of
 * an ended login.
 * @param {AbortSignal} signal
 */
function connectionBanner(signal) {
  const banner = h("div", { class: "banner" });
  const lost = () =>
    update(
      banner,
      notice("warn", "The server does not answer, so this page may be out of date. Trying again…"),
    );
  connection.addEventListener("lost", lost, { signal });
  connection.addEventListener("reached", () => fill(banner), { signal });
  poll(
    signal,
    HEARTBEAT_MS,
    (own) => api("GET", "/auth/v1/me", { signal: own }),
    () => {},
  );
  return banner;
}

/** @param {string} title @param {string} text */
function deadEnd(title, text) {
  const home = h("a", { class: "button", href: "#/" }, "Go to the sandboxes");
  return [
    pageHeader(title),
    h("div", { class: "card" }, emptyState("alert", "Nothing to show here", text, home)),
  ];
}

/** @param {HTMLElement} root @param {ReturnType<typeof match>} found @param {AbortSignal} signal */
async function showPage(root, found, signal) {
  document.title = `${found?.route.title ?? "Not found"} · Airlock`;
  if (!found) return fill(root, deadEnd("Not found", "The console has no page at this address."));
  const { route, params, query } = found;
  if (!may(route.role))
    return fill(root, deadEnd(route.title, `This page needs the role ${route.role}.`));
  try {
    await route.show({ root, params, query, signal });
  } catch (error) {
    if (hasStatus(error, 404))
      fill(root, deadEnd("Not found", "It does not exist, or has been deleted."));
    else
      fill(
        root,
        pageHeader(route.title),
        errorNotice(error),
        h(
          "div",
          null,
          button("Try again", () => location.reload()),
        ),
      );
  }
}

/**
 * Shows pages in `app` until `signal` aborts.
 * @param {HTMLElement} app
 * @param {Route[]} routes
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} logOut
 */
export function showShell(app, routes, signal, logOut) {
  const main = h("main", { tabindex: -1 });
  const links = routes.flatMap((route) =>
    route.icon && may(route.role)
      ? h("a", { href: `#${route.path}` }, icon(route.icon), route.title)
      : [],
  );
  fill(
    app,
    button("Skip to the content", () => main.focus(), { class: "skip" }),
    h(
      "aside",
      { class: "sidebar" },
      brand(),
      identity(session.me),
      h("nav", { "aria-label": "Main" }, links),
      account(logOut),
    ),
    h("div", { class: "content" }, connectionBanner(signal), main),
  );

  let visit = new AbortController();
  function leave() {
    visit.abort();
    closeDialogs();
  }
  function enter() {
    visit = new AbortController();
    const found = match(routes, location.hash);
    for (const link of links)
      link.ariaCurrent = `#${found?.route.path}`.startsWith(link.hash) ? "page" : null;
    // A page that is still loading when it is left writes to a root that is no longer shown.
    const root = h("div", { class: "stack" });
    main.replaceChildren(root);
    void showPage(root, found, visit.signal);
  }
  function move() {
    leave();
    enter();
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  addEventListener("hashchange", move, { signal });
  signal.addEventListener("abort", leave);
  enter();
}
