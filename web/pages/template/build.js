// One build, and its log as it is written.
import { api, path, sleep } from "../../lib/api.js";
import { fill, h, update } from "../../lib/dom.js";
import { may } from "../../lib/session.js";
import { confirmDialog } from "../../ui/dialog.js";
import {
  button,
  card,
  copyable,
  errorNotice,
  notice,
  pageHeader,
  parentLink,
  when,
} from "../../ui/parts.js";
import { buildBadge, buildsPath, timeTaken } from "./record.js";

/** @typedef {import("./record.js").Build} Build */
/** @typedef {{seq: number, kind: string, text: string}} Line */

const LINES_AT_ONCE = 1000;
const WAIT = { Prefer: "wait=5" };
const PAUSE_MS = 200;
const RETRY_MS = 3000;
const NEAR_THE_END_PX = 40;

/** @param {string} target */
function cancel(target) {
  return confirmDialog({
    title: "Stop this build?",
    text: "It fails, and moves no tag. Its finished steps stay in the cache.",
    action: "Stop",
    submit: () => api("POST", `${target}:cancel`),
  });
}

/** @param {Build} build @param {string} target */
function summary(build, target) {
  const { template_name: name, tags } = build;
  const title = [
    parentLink("#/templates", "Templates"),
    parentLink(path`#/templates/${name}`, name),
    "Build",
    buildBadge(build),
  ];
  const took = timeTaken(build);
  return [
    pageHeader(
      title,
      [
        "Started ",
        when(build.created_at),
        took && ` · took ${took} · steps: ${build.steps_run} run, ${build.steps_cached} cached`,
      ],
      !build.completed_at &&
        may("member") &&
        button("Cancel build", () => cancel(target), { class: "danger" }),
    ),
    build.error && notice("bad", build.error),
    build.state === "pending" && notice("info", "It waits for its turn."),
    build.state === "succeeded" && copyable(`airlock create -t ${name}:${tags[0] ?? "latest"}`),
  ];
}

/**
 * Follows the end, unless the reader has scrolled away from it.
 * @param {HTMLElement} log
 * @param {Line[]} lines
 */
function append(log, lines) {
  const follows = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_THE_END_PX;
  log.append(...lines.map(({ kind, text }) => h("span", { class: `line-${kind}` }, text)));
  if (follows) log.scrollTop = log.scrollHeight;
}

/** @param {import("../../lib/router.js").Page} page */
export async function buildPage({ root, params, signal }) {
  const target = buildsPath(params.name) + path`/${params.id}`;
  const top = h("div", { class: "stack" }, summary(await api("GET", target, { signal }), target));
  const problem = h("div");
  const log = h("pre", {
    class: "log build-log",
    role: "log",
    tabindex: 0,
    "aria-label": "Build log",
  });
  fill(root, top, problem, card("Log", log));

  for (let after = 0; !signal.aborted; await sleep(PAUSE_MS, signal)) {
    try {
      /** @type {{data: Line[], build: Build}} */
      const { data, build } = await api("GET", `${target}/logs`, {
        signal,
        headers: WAIT,
        query: { after, limit: LINES_AT_ONCE },
      });
      fill(problem);
      update(top, summary(build, target));
      append(log, data);
      if (build.completed_at && !data.length) return;
      after = data.at(-1)?.seq ?? after;
    } catch (error) {
      update(problem, errorNotice(error));
      await sleep(RETRY_MS, signal);
    }
  }
}
