// Starts the console, and moves between the login page and the shell as logins begin and end.
import { api, connection, explain, hasStatus, sleep } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { remember } from "./lib/router.js";
import { session, storedToken, storeToken, TOKEN_KEY } from "./lib/session.js";
import { followTheme } from "./lib/theme.js";
import { showLogin } from "./pages/login.js";
import { ROUTES } from "./routes.js";
import { notice } from "./ui/parts.js";
import { brand, showShell } from "./ui/shell.js";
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

async function useLoginLink() {
  const code = location.hash.slice(LOGIN_LINK.length);
  remember("#/");
  nextView();
  try {
    await logIn({ code });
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
