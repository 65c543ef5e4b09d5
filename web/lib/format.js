// Sizes, spans of time and counts, as people read them.

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
/** @type {[string, number][]} */
const TIME_UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];
const FULL_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const CLOCK_TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** 1536 gives "1.5 KiB". @param {number} count */
export function bytes(count) {
  let unit = 0;
  for (; count >= 1024 && unit < SIZE_UNITS.length - 1; unit++) count /= 1024;
  return `${Number(count.toFixed(count < 10 ? 1 : 0))} ${SIZE_UNITS[unit]}`;
}

/** @param {number} count */
export function mebibytes(count) {
  return bytes(count * 2 ** 20);
}

/** 5400 gives "1 h". @param {number} seconds */
export function duration(seconds) {
  const [name, length] = TIME_UNITS.find(([, length]) => seconds >= length) ?? ["s", 1];
  return `${Math.floor(seconds / length)} ${name}`;
}

/**
 * A guest can give its files a time that no Date holds.
 * @param {Intl.DateTimeFormat} format
 * @param {string} time
 */
function formatTime(format, time) {
  const milliseconds = Date.parse(time);
  return Number.isNaN(milliseconds) ? time : format.format(milliseconds);
}

/** "5 min ago" or "in 2 d". @param {string} time */
export function relativeTime(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  if (Number.isNaN(seconds)) return time;
  // The two clocks may differ a little.
  if (seconds > -10 && seconds < 60) return "just now";
  return seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
}

/** @param {string} time */
export function fullTime(time) {
  return formatTime(FULL_TIME, time);
}

/** @param {string} time */
export function clockTime(time) {
  return formatTime(CLOCK_TIME, time);
}

/** @param {number} count @param {string} one @param {string} [many] */
export function plural(count, one, many = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

/** @param {{vcpu: number, memory_mib: number}} resources */
export function shape({ vcpu, memory_mib }) {
  return `${vcpu} vCPU · ${mebibytes(memory_mib)}`;
}

/** @param {string} role */
export function roleName(role) {
  return role.replace("_", "-");
}
