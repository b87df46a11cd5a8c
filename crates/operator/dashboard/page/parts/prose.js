// The bot's words. Only code and bold text are set apart; links and images stay as they were written.

import { el } from "../dom.js";

const FENCED = /^(`{3,})[^`\n]*\n([\s\S]*?)\n\1$/gm;
const INLINE = /(?<!`)(`+)(?!`) ?(.+?) ?(?<!`)\1(?!`)|\*\*([^*\n]+)\*\*/g;

/** @param {string} markdown */
export function prose(markdown) {
  const paragraph = (/** @type {string} */ text) =>
    text.trim() && el("p", { dir: "auto" }, ...inline(text.trim()));
  const block = (/** @type {RegExpExecArray} */ match) => el("pre", {}, match[2]);
  return el("div", { class: "prose" }, ...split(markdown, FENCED, block, paragraph));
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
 * @param {(text: string) => Child} between
 */
export function split(text, pattern, matched, between) {
  /** @type {Child[]} */
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    parts.push(between(text.slice(end, match.index)), matched(match));
    end = match.index + match[0].length;
  }
  return [...parts, between(text.slice(end))];
}
