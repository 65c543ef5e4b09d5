// A plot of one share, from none to all, over the last two minutes.
import { fill, h, svg } from "../lib/dom.js";

const SPAN_MS = 120_000;
/** Samples that are further apart are not joined. */
const GAP_MS = 10_000;
const WIDTH = 600;
const HEIGHT = 100;

/** @typedef {{at: number, share: number}} Sample */

/** @param {Sample[]} samples */
function unbrokenRuns(samples) {
  /** @type {Sample[][]} */
  const runs = [];
  samples.forEach((sample, index) => {
    if (!index || sample.at - samples[index - 1].at > GAP_MS) runs.push([]);
    runs.at(-1)?.push(sample);
  });
  return runs;
}

/** @param {Sample[]} run @param {number} now */
function curve(run, now) {
  const xs = run.map(({ at }) => (WIDTH * (1 - (now - at) / SPAN_MS)).toFixed(1));
  const points = run
    .map(({ share }, index) => `${xs[index]},${(HEIGHT * (1 - share)).toFixed(1)}`)
    .join(" ");
  return [
    svg("polygon", { points: `${xs[0]},${HEIGHT} ${points} ${xs.at(-1)},${HEIGHT}` }),
    svg("polyline", { points }),
  ];
}

/** @param {string} title @param {string} tone */
export function plot(title, tone) {
  const reading = h("span", { class: "reading" });
  const curves = svg("g");
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    [0, HEIGHT / 2, HEIGHT].map((y) => svg("line", { x1: 0, x2: WIDTH, y1: y, y2: y })),
    curves,
  );
  const element = h(
    "figure",
    { class: `card padded plot ${tone}`, "aria-label": title },
    h("figcaption", null, h("strong", null, title), reading),
    picture,
    h(
      "small",
      { class: "muted", "aria-hidden": "true" },
      h("span", null, "2 min ago"),
      h("span", null, "now"),
    ),
  );
  /** @type {Sample[]} */
  let samples = [];

  /**
   * Moves on to the present.
   * @param {number | null} share null for no sample
   * @param {import("../lib/dom.js").Child} text
   */
  function advance(share, text) {
    const now = performance.now();
    samples = samples.filter(({ at }) => now - at <= SPAN_MS);
    if (share !== null) samples.push({ at: now, share: Math.min(1, Math.max(0, share || 0)) });
    fill(
      curves,
      unbrokenRuns(samples).map((run) => curve(run, now)),
    );
    fill(reading, text);
  }
  return { element, advance };
}
