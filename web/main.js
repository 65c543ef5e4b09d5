// Starts the console, and moves between the login page and the shell as logins begin and end.
import { api, connection, explain, hasStatus, sleep } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { remember } from "./lib/router.js";
import { session, storedToken, storeToken, TOKEN_KEY } from "./lib/session.js";
import { followTheme } from "./lib/theme.js";
import { showLogin } from "./pages/login.js";
import { ROUTES } from "./routes.js";
import { formDialog } from "./ui/dialog.js";
import { notice } from "./ui/parts.js";
import { brand, identity, showShell } from "./ui/shell.js";
import { toastError } from "./ui/toast.js";

const LOGIN_LINK = "#login=";
const RETRY_MS = 3000;

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
let view = new AbortController();

function nextView() {
  view.abort();
  view = new AbortController();
  return view.signal;
}

/** @param {object} credentials */
async function logIn(credentials) {
  storeToken((await api("POST", "/auth/v1/sessions", { body: credentials })).token);
  void start();
}

async function logOut() {
  await api("DELETE", "/auth/v1/session");
  forgetLogin("");
}

/** @param {string} news */
function forgetLogin(news) {
  storeToken(null);
  void start(news);
}

/** @param {string} news for the login page */
async function start(news = "") {
  const signal = nextView();
  if (!storedToken()) return showLogin(app, news, logIn);
  while (!signal.aborted) {
    try {
      [session.me, session.info] = await Promise.all(
        ["/auth/v1/me", "/v1/info"].map((target) => api("GET", target, { signal })),
      );
      return showShell(app, ROUTES, signal, logOut);
    } catch (error) {
      if (signal.aborted) return;
      fill(
        app,
        h(
          "main",
          { class: "login stack" },
          brand(),
          notice("warn", `${explain(error)} Trying again…`),
        ),
      );
      await sleep(RETRY_MS, signal);
    }
  }
}

/** @param {string | null} token */
function bearing(token) {
  return { headers: { Authorization: `Bearer ${token}` } };
}

/**
 * Anybody can send a link. Whoever followed it unawares would store secrets in the sender's
 * organisation.
 * @param {string} token
 */
async function mayReplaceLogin(token) {
  if (!storedToken()) return true;
  /** @type {import("./lib/session.js").Me | null} */
  const current = await api("GET", "/auth/v1/me", bearing(storedToken())).catch((error) => {
    if (hasStatus(error, 401)) return null;
    throw error;
  });
  if (!current) return true;
  const offered = await api("GET", "/auth/v1/me", bearing(token));
  const parts = /** @type {const} */ (["org", "user", "key"]);
  if (parts.every((part) => current[part]?.id === offered[part]?.id)) return true;
  return formDialog({
    title: "Switch to another login?",
    fields: [
      h("p", null, "You are logged in as:"),
      identity(current),
      h("p", null, "This link logs you in as:"),
      identity(offered),
      notice("warn", "Switch only if you made the link. What you then store goes to its maker."),
    ],
    action: "Switch",
    danger: true,
    submit: () => true,
  });
}

async function useLoginLink() {
  const code = location.hash.slice(LOGIN_LINK.length);
  remember("#/");
  nextView();
  try {
    const { token } = await api("POST", "/auth/v1/sessions", { body: { code } });
    if (await mayReplaceLogin(token)) storeToken(token);
    else await api("DELETE", "/auth/v1/session", bearing(token));
    void start();
  } catch (error) {
    const news = hasStatus(error, 401)
      ? "This link has been used or has expired. Get a new one."
      : explain(error);
    if (storedToken()) toastError(news);
    await start(news);
  }
}

followTheme();
connection.addEventListener("unauthorized", () =>
  forgetLogin("Your login has ended. Log in again to go on."),
);
// Another tab has logged in or out.
addEventListener("storage", ({ key }) => (key === TOKEN_KEY || key === null) && start());
addEventListener("hashchange", () => location.hash.startsWith(LOGIN_LINK) && useLoginLink());
void (location.hash.startsWith(LOGIN_LINK) ? useLoginLink() : start());
