// A sandbox's page: its state and actions, what it uses, and the tabs.
import { api, path, withQuery } from "../../lib/api.js";
import { fill, h, update } from "../../lib/dom.js";
import { remember } from "../../lib/router.js";
import { may } from "../../lib/session.js";
import { emptyState, loading, notice, pageHeader, parentLink } from "../../ui/parts.js";
import { tabs } from "../../ui/tabs.js";
import { actionBar } from "./actions.js";
import { filesTab } from "./files.js";
import { networkTab } from "./network.js";
import { overviewTab } from "./overview.js";
import { LiveSandbox, nameOf, stateBadge } from "./record.js";
import { terminalTab } from "./terminal.js";
import { usageStrip } from "./usage.js";

/**
 * @param {LiveSandbox} sandbox
 * @param {AbortSignal} signal
 * @returns {import("../../ui/tabs.js").Tab[]}
 */
function tabsOf(sandbox, signal) {
  return [
    { name: "overview", title: "Overview", show: (shown) => overviewTab(sandbox, shown) },
    ...(may("member")
      ? [
          { name: "terminal", title: "Terminal", show: terminalTab(sandbox, signal) },
          { name: "files", title: "Files", show: filesTab(sandbox) },
        ]
      : []),
    { name: "network", title: "Network", show: (shown) => networkTab(sandbox, shown) },
  ];
}

/** @param {import("../../lib/router.js").Page} page */
export async function sandboxPage({ root, params, query, signal }) {
  fill(root, loading());
  const record = await api("GET", path`/v1/sandboxes/${params.id}`, { signal });
  const alive = new AbortController();
  signal.addEventListener("abort", () => alive.abort());
  const sandbox = new LiveSandbox(record, alive.signal);
  document.title = `${nameOf(record)} · Airlock`;

  const state = h("span", { role: "status", class: "row", "aria-label": "State" });
  const failure = h("div");
  const title = [
    parentLink("#/sandboxes", "Sandboxes"),
    h("span", { class: "name" }, nameOf(record)),
    state,
  ];
  const header = pageHeader(title, null, may("member") && actionBar(sandbox, signal));
  /** @param {string} tab */
  const noteTab = (tab) =>
    remember(withQuery(path`#/sandboxes/${record.id}`, { tab: tab === "overview" ? null : tab }));
  fill(
    root,
    header,
    failure,
    usageStrip(sandbox, alive.signal),
    tabs(alive.signal, tabsOf(sandbox, alive.signal), query.get("tab"), noteTab),
  );

  sandbox.watch(signal, (now) => {
    update(state, stateBadge(now));
    update(
      failure,
      now.state === "failed" &&
        notice("bad", `It has failed: ${now.failure_message ?? "no cause is known"}`),
    );
    if (now.state !== "deleted") return;
    alive.abort();
    const back = h("a", { class: "button", href: "#/sandboxes" }, "Go to the sandboxes");
    fill(
      root,
      header,
      h(
        "div",
        { class: "card" },
        emptyState("sandbox", "This sandbox has been deleted", "Its disk is gone.", back),
      ),
    );
  });
}
