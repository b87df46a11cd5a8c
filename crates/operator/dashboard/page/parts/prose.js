// The bot's words. Only code, tables, headings and bold text are set apart; links and images stay as they were written.

import { el } from "../dom.js";

/** A block that is not closed, as while it is being written, runs to the end. */
const FENCED = /^ *(`{3,})[^`\n]*\n([\s\S]*?)(?:^ *\1 *$|(?![\s\S]))/gm;
const TABLE = /^\|.*(?:\n\|.*)+/gm;
const HEADING = /^#{1,6} (.+)/gm;
const INLINE = /(?<!`)(`+)(?!`) ?(.+?) ?(?<!`)\1(?!`)|\*\*([^*\n]+)\*\*/g;

/** @param {string} markdown */
export function prose(markdown) {
  const code = (/** @type {RegExpExecArray} */ match) => el("pre", {}, match[2]);
  const table = (/** @type {RegExpExecArray} */ [rows]) => el("pre", {}, rows);
  const outsideCode = (/** @type {string} */ text) => split(text, TABLE, table, paragraph);
  return el("div", { class: "prose" }, ...split(markdown, FENCED, code, outsideCode));
}

/** @param {string} text */
function paragraph(text) {
  const heading = (/** @type {RegExpExecArray} */ [, words = ""]) => el("strong", {}, ...inline(words));
  return text.trim() && el("p", { dir: "auto" }, ...split(text.trim(), HEADING, heading, inline));
}

/**
 * @param {string} text
 * @returns {Child[]}
 */
export function inline(text) {
  const mark = (/** @type {RegExpExecArray} */ [, , code, bold]) =>
    code ? el("code", {}, code) : el("strong", {}, bold);
  return split(text, INLINE, mark, (plain) => plain);
}

/**
 * @param {string} text
 * @param {RegExp} pattern
 * @param {(match: RegExpExecArray) => Child} matched
 * @param {(text: string) => Child | Child[]} between
 */
export function split(text, pattern, matched, between) {
  /** @type {(Child | Child[])[]} */
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    parts.push(between(text.slice(end, match.index)), matched(match));
    end = match.index + match[0].length;
  }
  return [...parts, between(text.slice(end))].flat();
}
