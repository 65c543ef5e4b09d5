// Makes text from users and guests harmless to show: characters that are invisible, or that reorder
// their neighbours, become a marker such as ‹U+202E›.

// Joiners stay, as emoji and several scripts need them.
const HIDDEN = /(?![\t\n\u200c\u200d])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

/** @param {string} character */
function marker(character) {
  return `‹U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}›`;
}

/** Keeps tabs and line feeds. The DOM builder applies it to every string. @param {string} text */
export function visible(text) {
  return text.replace(HIDDEN, marker);
}

/** For a name, where a tab or a line feed would pass for a space. @param {string} text */
export function oneLine(text) {
  return visible(text).replace(/[\t\n]/g, marker);
}

/** The words of a field that takes a list, between commas or white space. @param {string} text */
export function words(text) {
  return text.split(/[\s,]+/).filter(Boolean);
}
