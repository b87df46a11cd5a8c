// The pieces that views are put together from.

import { el } from "../dom.js";

/**
 * @param {string} title
 * @param {string} subtitle
 * @param {...Child} controls
 */
export const heading = (title, subtitle, ...controls) =>
  el("div", { class: "heading" }, el("div", {}, el("h1", {}, title), el("p", {}, subtitle)), ...controls);

/**
 * @param {string} title
 * @param {...Child} children
 */
export const section = (title, ...children) => el("section", {}, el("h2", {}, title), ...children);

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const badge = (tone, text) => el("span", { class: `badge ${tone}` }, text);

/**
 * A line of secondary facts.
 * @param {...Child} facts
 */
export const meta = (...facts) =>
  el("p", { class: "meta" }, ...facts.map((fact) => fact && el("span", {}, fact)));

/**
 * @param {Child[]} body
 * @param {...Child} end
 */
export const row = (body, ...end) =>
  el("li", { class: "row" }, el("div", { class: "body" }, ...body), el("div", { class: "end" }, ...end));

/**
 * @param {string} label
 * @param {string} value
 * @param {...Child} details
 */
export const figure = (label, value, ...details) =>
  el("div", { class: "card figure" }, el("span", {}, label), el("strong", {}, value), ...details);

/** @param {[string, Child][]} pairs Those without a value are left out. */
export const facts = (pairs) =>
  el("dl", {}, ...pairs.flatMap(([name, value]) => (value ? [el("dt", {}, name), el("dd", {}, value)] : [])));

/** @param {{conversation: number, address: string}} item */
export const conversationLink = ({ conversation, address }) =>
  el("a", { href: `#/conversations/${conversation}` }, address);

/** @param {string} outcome As in the audit trail. */
export function outcomeBadge(outcome) {
  const [word = ""] = outcome.split(/[:;]/);
  if (["ok", "exit 0"].includes(word)) return badge("plain", word);
  const isBad = /^(exit|failed|refused|timed out)/.test(word);
  return badge(isBad ? "bad" : "warn", word === "waiting for approval" ? "waiting" : word);
}
