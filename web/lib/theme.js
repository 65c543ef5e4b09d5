// Light or dark: the system's preference, unless the user has chosen the other.

const KEY = "airlock.theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function systemTheme() {
  return prefersDark.matches ? "dark" : "light";
}

function apply() {
  document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? systemTheme();
}

export function followTheme() {
  apply();
  prefersDark.addEventListener("change", apply);
  addEventListener("storage", apply);
}

/** Going back to the system's theme follows the system again. */
export function toggleTheme() {
  const next = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  if (next === systemTheme()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, next);
  apply();
}
