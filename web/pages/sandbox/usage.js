// What a sandbox uses, since the page was opened. The server keeps no history.
import { api } from "../../lib/api.js";
import { h, update } from "../../lib/dom.js";
import { bytes } from "../../lib/format.js";
import { poll } from "../../lib/live.js";
import { facts } from "../../ui/parts.js";
import { plot } from "../../ui/plot.js";

/**
 * @typedef {Record<"cpu_usage_usec" | "memory_current" | "memory_max" | "pids_current" |
 *   "disk_used_bytes" |
 *    "bytes_forwarded" | "tcp_active_connections", number>} Stats
 */

const SAMPLE_MS = 2000;

/** @param {string} amount @param {string} whole */
function outOf(amount, whole) {
  return [amount, h("span", { class: "muted" }, ` of ${whole}`)];
}

/** @param {Stats | null} stats */
function counters(stats) {
  return facts([
    ["Disk used", stats ? bytes(stats.disk_used_bytes) : "—"],
    ["Processes", stats?.pids_current ?? "—"],
    ["Connections", stats?.tcp_active_connections ?? "—"],
    ["Traffic", stats ? bytes(stats.bytes_forwarded) : "—"],
  ]);
}

/**
 * Reading stats neither wakes a sandbox nor counts as its use.
 * @param {import("./record.js").LiveSandbox} sandbox
 * @param {AbortSignal} signal
 */
export function usageStrip(sandbox, signal) {
  const cpu = plot("CPU", "accent");
  const memory = plot("Memory", "info");
  const others = h("div", { class: "card counters" });
  /** @type {{at: number, usec: number} | null} */
  let previous = null;

  /** @param {string} why */
  function showNothing(why) {
    previous = null;
    for (const each of [cpu, memory]) each.advance(null, h("span", { class: "muted" }, why));
    update(others, counters(null));
  }

  /** @param {AbortSignal} own */
  async function sample(own) {
    if (sandbox.record.state !== "running") return showNothing("Not running");
    /** @type {Stats} */
    const stats = await api("GET", `${sandbox.path}/stats`, { signal: own });
    const now = { at: performance.now(), usec: stats.cpu_usage_usec };
    const { vcpu } = sandbox.record.allocated;
    // A rollback takes the count back.
    if (previous && now.usec >= previous.usec) {
      const share = Math.min(
        1,
        (now.usec - previous.usec) / ((now.at - previous.at) * 1000 * vcpu),
      );
      cpu.advance(share, outOf(`${Math.round(share * 100)}%`, `${vcpu} vCPU`));
    } else {
      cpu.advance(null, h("span", { class: "muted" }, "Measuring…"));
    }
    previous = now;
    memory.advance(
      stats.memory_current / stats.memory_max,
      outOf(bytes(stats.memory_current), bytes(stats.memory_max)),
    );
    update(others, counters(stats));
  }

  showNothing("Measuring…");
  poll(signal, SAMPLE_MS, sample, () => showNothing("No answer"));
  return h(
    "section",
    { class: "usage", "aria-label": "Usage" },
    cpu.element,
    memory.element,
    others,
  );
}
