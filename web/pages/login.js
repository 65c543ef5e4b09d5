// The page for whoever is not logged in.
import { fill, h } from "../lib/dom.js";
import { field, form, input } from "../ui/form.js";
import { copyable, notice } from "../ui/parts.js";
import { brand } from "../ui/shell.js";

/**
 * @param {HTMLElement} app
 * @param {string} news why the user is here, or ""
 * @param {(credentials: object) => Promise<void>} logIn
 */
export function showLogin(app, news, logIn) {
  const email = input("email", { required: true, inputmode: "email", autocomplete: "username" });
  const password = input("password", {
    required: true,
    type: "password",
    autocomplete: "current-password",
  });
  const credentials = form(
    [field("E-mail address", email), field("Password", password)],
    h("button", { class: "primary" }, "Log in"),
    () => logIn({ email: email.value.trim(), password: password.value }),
  );
  document.title = "Log in · Airlock";
  fill(
    app,
    h(
      "main",
      { class: "login stack", tabindex: -1 },
      brand(),
      h(
        "div",
        { class: "card padded stack" },
        h("h1", null, "Log in"),
        news && notice("warn", news),
        credentials,
      ),
      h("p", { class: "muted" }, "No password? Get a one-time link in your terminal:"),
      copyable("airlock console"),
    ),
  );
  email.focus();
}
