// Every page, with the least role that may see it. Those with an icon make the navigation, in this order.
import { sandboxPage } from "./pages/sandbox/page.js";
import { sandboxesPage } from "./pages/sandboxes.js";

/** @type {import("./lib/router.js").Route[]} */
export const ROUTES = [
  { path: "/sandboxes", title: "Sandboxes", role: "read_only", show: sandboxesPage, icon: "sandbox" },
  { path: "/sandboxes/:id", title: "Sandbox", role: "read_only", show: sandboxPage },
];
