// One face for xterm.js 3 (Debian 12) and 5 (Debian 13), which the build puts below xterm/.
//
//   const terminal = await openTerminal(element, { theme, filterKey });   // `element` is in the page, and has a height
//   terminal.onData((bytes) => socket.send(bytes));
//   terminal.write(bytes);
//
// Both versions draw on a canvas, as their other renderers write styles that the content security
// policy forbids. The screen's text is also in `.xterm-text`, for screen readers. Escape sequences
// make no link, and reach neither the clipboard nor the title.

/**
 * @typedef {Record<string, string>} Theme As xterm.js 5 names them: background, foreground,
 *   selectionBackground, red…
 */
/** @typedef {{cols: number, rows: number}} Size */
/**
 * @typedef {object} Options
 * @property {Theme} [theme] with colours such as "#1a2b3c"
 * @property {string} [fontFamily]
 * @property {string} [label] for screen readers
 * @property {(event: KeyboardEvent) => boolean} [filterKey] false leaves the key to the browser
 */
/** @typedef {Awaited<ReturnType<typeof openTerminal>>} Terminal */

const SCROLLBACK_LINES = 5000;
// A guest can write faster than a browser draws, and a WebSocket cannot be held back. Past this,
// output is dropped.
const MAX_BACKLOG = 8 << 20;
const TEXT_DELAY_MS = 100;
const SCROLLBAR_WIDTH = 16;
const OSC_HYPERLINK = 8;

const encoder = new TextEncoder();
/** @type {Promise<unknown> | null} */
let styled = null;

function loadStyles() {
  return (styled ??= new Promise((resolve, reject) => {
    const link = Object.assign(document.createElement("link"), {
      rel: "stylesheet",
      onload: resolve,
    });
    link.onerror = () => {
      styled = null;
      link.remove();
      reject(new Error("the terminal's styles could not be loaded"));
    };
    link.href = new URL("xterm/xterm.css", import.meta.url).href;
    // First, so that the console's own rules win.
    document.head.prepend(link);
  }));
}

/** @param {(path: string) => any} load @param {object} settings */
function version3(load, settings) {
  const xterm = new (load("/xterm/lib/xterm.js"))({
    ...settings,
    experimentalCharAtlas: "dynamic",
  });
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  return {
    xterm,
    /**
     * It parses in a timer of its own, which runs before this one.
     * @param {Uint8Array} bytes
     * @param {() => void} done
     */
    write(bytes, done) {
      xterm.write(decoder.decode(bytes, { stream: true }));
      setTimeout(done);
    },
    /** @param {(bytes: Uint8Array<ArrayBuffer>) => void} listener */
    onData: (listener) =>
      xterm.on("data", (/** @type {string} */ text) => listener(encoder.encode(text))),
    /** @param {() => void} listener */
    onRender: (listener) => xterm.on("refresh", listener),
    /** @param {Theme} theme */
    setTheme: (theme) =>
      xterm.setOption("theme", { ...theme, selection: theme.selectionBackground }),
    /** @param {number} row @returns {string} */
    line: (row) =>
      xterm._core.buffer.translateBufferLineToString(xterm._core.buffer.ydisp + row, true),
  };
}

/** @param {(path: string) => any} load @param {object} settings */
function version5(load, settings) {
  const xterm = new (load("/xterm/lib/xterm.js").Terminal)({
    ...settings,
    allowProposedApi: true,
    logLevel: "off",
  });
  // Not by loadAddon, whose disposal would bring the other renderer back for a moment.
  new (load("/xterm-addon-canvas/lib/xterm-addon-canvas.js").CanvasAddon)().activate(xterm);
  xterm.parser.registerOscHandler(OSC_HYPERLINK, () => true);
  return {
    xterm,
    /** @param {Uint8Array} bytes @param {() => void} done */
    write: (bytes, done) => xterm.write(bytes, done),
    /** @param {(bytes: Uint8Array<ArrayBuffer>) => void} listener */
    onData(listener) {
      xterm.onData((/** @type {string} */ text) => listener(encoder.encode(text)));
      xterm.onBinary((/** @type {string} */ text) =>
        listener(Uint8Array.from(text, (byte) => byte.charCodeAt(0))),
      );
    },
    /** @param {() => void} listener */
    onRender: (listener) => xterm.onRender(listener),
    /** @param {Theme} theme */
    setTheme: (theme) => void (xterm.options.theme = { ...theme }),
    /** @param {number} row @returns {string} */
    line: (row) =>
      xterm.buffer.active.getLine(xterm.buffer.active.viewportY + row)?.translateToString(true) ??
      "",
  };
}

/**
 * How many cells fit into `element`; null while it is hidden.
 * @param {HTMLElement} element
 * @param {any} xterm
 */
function room(element, xterm) {
  const screen = xterm.element.querySelector(".xterm-screen").getBoundingClientRect();
  const style = getComputedStyle(element);
  const width =
    element.clientWidth -
    parseFloat(style.paddingLeft) -
    parseFloat(style.paddingRight) -
    SCROLLBAR_WIDTH;
  const height =
    element.clientHeight - parseFloat(style.paddingTop) - parseFloat(style.paddingBottom);
  const cols = Math.floor((width * xterm.cols) / screen.width);
  const rows = Math.floor((height * xterm.rows) / screen.height);
  return cols >= 2 && rows >= 1 && Number.isFinite(cols * rows) ? { cols, rows } : null;
}

/** @param {HTMLElement} element @param {Options} [options] */
export async function openTerminal(element, options = {}) {
  const [library] = await Promise.all([
    import(new URL("xterm/library.js", import.meta.url).href),
    loadStyles(),
  ]);
  const { fontFamily = "ui-monospace, Menlo, Consolas, monospace", theme = {} } = options;
  const settings = { fontFamily, fontSize: 13, lineHeight: 1.2, scrollback: SCROLLBACK_LINES };
  const adapt = library.version.startsWith("3.") ? version3 : version5;
  const { xterm, write, onData, onRender, setTheme, line } = adapt(library.load, settings);
  xterm.open(element);
  setTheme(theme);
  xterm.textarea.setAttribute("aria-label", options.label ?? "Terminal");
  if (options.filterKey) xterm.attachCustomKeyEventHandler(options.filterKey);

  const text = xterm.element.appendChild(
    Object.assign(document.createElement("pre"), { className: "xterm-text" }),
  );
  text.style.cssText =
    "position: absolute; top: 0; width: 1px; height: 1px; margin: 0; overflow: hidden; opacity: 0";
  let textTimer = 0;
  function copyText() {
    textTimer = 0;
    text.textContent = Array.from({ length: xterm.rows }, (_, row) => line(row))
      .join("\n")
      .trimEnd();
  }
  onRender(() => (textTimer ||= setTimeout(copyText, TEXT_DELAY_MS)));

  /** @type {((size: Size) => void)[]} */
  const resizeListeners = [];
  let backlog = 0;
  let disposed = false;

  const terminal = {
    /** @returns {Size} */
    get size() {
      return { cols: xterm.cols, rows: xterm.rows };
    },
    /** A character may be split between two calls. @param {Uint8Array | string} output */
    write(output) {
      const bytes = typeof output === "string" ? encoder.encode(output) : output;
      if (disposed || backlog > MAX_BACKLOG) return;
      backlog += bytes.length;
      write(bytes, () => (backlog -= bytes.length));
    },
    /** Hears what is typed or pasted, and the terminal's own answers. */
    onData,
    /** @param {(size: Size) => void} listener */
    onResize: (listener) => void resizeListeners.push(listener),
    /** Fills `element`. Call it whenever that changes its size. */
    fit() {
      const size = disposed ? null : room(element, xterm);
      if (!size || (size.cols === xterm.cols && size.rows === xterm.rows)) return;
      xterm.resize(size.cols, size.rows);
      for (const listener of resizeListeners) listener(size);
    },
    focus: () => void xterm.focus(),
    setTheme,
    dispose() {
      if (disposed) return;
      disposed = true;
      xterm.dispose();
      clearTimeout(textTimer);
    },
  };
  terminal.fit();
  return terminal;
}
