// Every page, with the least role that may see it. Those with an icon make the navigation, in this order.
import { sandboxesPage } from "./pages/sandboxes.js";

/** @type {import("./lib/router.js").Route[]} */
export const ROUTES = [
  { path: "/sandboxes", title: "Sandboxes", role: "read_only", show: sandboxesPage, icon: "sandbox" },
];
