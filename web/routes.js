// Every page, with the least role that may see it. Those with an icon make the navigation, in this
// order.
import { auditPage } from "./pages/audit.js";
import { keysPage } from "./pages/keys.js";
import { nodesPage } from "./pages/nodes.js";
import { poolsPage } from "./pages/pools.js";
import { sandboxPage } from "./pages/sandbox/page.js";
import { sandboxesPage } from "./pages/sandboxes.js";
import { secretsPage } from "./pages/secrets.js";
import { buildPage } from "./pages/template/build.js";
import { templatePage } from "./pages/template/page.js";
import { templatesPage } from "./pages/templates.js";

/** @type {import("./lib/router.js").Route[]} */
export const ROUTES = [
  {
    path: "/sandboxes",
    title: "Sandboxes",
    role: "read_only",
    show: sandboxesPage,
    icon: "sandbox",
  },
  { path: "/sandboxes/:id", title: "Sandbox", role: "read_only", show: sandboxPage },
  {
    path: "/templates",
    title: "Templates",
    role: "read_only",
    show: templatesPage,
    icon: "template",
  },
  { path: "/templates/:name", title: "Template", role: "read_only", show: templatePage },
  { path: "/templates/:name/builds/:id", title: "Build", role: "read_only", show: buildPage },
  { path: "/secrets", title: "Secrets", role: "read_only", show: secretsPage, icon: "secret" },
  { path: "/pools", title: "Pools", role: "read_only", show: poolsPage, icon: "pool" },
  { path: "/nodes", title: "Nodes", role: "operator", show: nodesPage, icon: "node" },
  { path: "/keys", title: "Keys", role: "read_only", show: keysPage, icon: "key" },
  { path: "/audit", title: "Audit log", role: "administrator", show: auditPage, icon: "audit" },
];
