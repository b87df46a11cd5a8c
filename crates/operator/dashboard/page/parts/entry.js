// One entry of a transcript.

import { el } from "../dom.js";
import { clock } from "../format.js";
import { outcomeBadge } from "./layout.js";
import { inline, prose } from "./prose.js";

/** @param {Entry} entry */
export function entry({ kind, at, speaker, text, call }) {
  if (call) return toolCall(text, call);
  if (kind === "words") return message(speaker, at, text);
  if (kind === "request") return el("p", { class: "notice" }, "Asked for approval. ", ...inline(text));
  return el("div", { class: `notice ${kind}` }, prose(text));
}

/**
 * @param {string | null} speaker Null for the bot.
 * @param {number | null} at
 * @param {string} text
 */
export function message(speaker, at, text) {
  return el(
    "div",
    { class: `message ${speaker === null ? "bot" : "person"}` },
    el("p", { class: "author" }, el("bdi", {}, speaker ?? "Bot"), at !== null && clock(at)),
    speaker === null ? prose(text) : el("p", { class: "bubble", dir: "auto" }, text),
  );
}

/**
 * @param {string} subject
 * @param {Call} call
 */
function toolCall(subject, { tool, arguments: others, output, outcome }) {
  /** @type {(label: string, text: string) => Child} */
  const block = (label, text) =>
    text && el("div", {}, el("h3", {}, label), el("pre", { tabindex: "0" }, text));
  return el(
    "details",
    { class: "call" },
    el("summary", { class: "call-line" }, el("b", {}, tool), el("code", {}, subject), outcomeBadge(outcome)),
    block("Call", [subject, others].filter(Boolean).join("\n")),
    block("Output", output || "There was no output."),
  );
}
