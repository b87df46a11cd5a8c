import { el } from "../dom.js";
import * as format from "../format.js";
import { filtered, textField } from "../parts/filters.js";
import { heading } from "../parts/layout.js";
import { pagedList } from "../parts/list.js";
import { split } from "../parts/prose.js";
import { empty } from "../parts/states.js";

const REFRESH_MS = 5000;

/** @param {Visit} visit */
export function conversations(visit) {
  const field = textField("search", "Search messages, people and commands");
  const { form, results } = filtered(visit, [field], ({ search = "" }, signal) =>
    pagedList(signal, {
      path: "conversations",
      query: { search },
      key: (/** @type {Conversation} */ { id }) => id,
      render: (conversation) => conversationRow(conversation, search),
      empty: search
        ? empty(
            "search",
            "No conversation matches",
            "The search looks for these exact words, in any letter case.",
          )
        : empty("conversations", "No conversations yet", "Write to the bot, and the chat appears here."),
      refreshMs: search ? undefined : REFRESH_MS,
    }),
  );
  return [heading("Conversations", "Every chat and thread, with the latest first."), form, results];
}

/**
 * @param {Conversation} conversation
 * @param {string} search
 */
function conversationRow(conversation, search) {
  const { id, entry, address, place, at, text } = conversation;
  const title = format.title(conversation);
  const initial = place === "direct" ? [...title][0]?.toUpperCase() : "#";
  const link = el(
    "a",
    { class: "conversation", href: `#/conversations/${id}${entry ? `?entry=${entry}` : ""}` },
    el("span", { class: "avatar", "aria-hidden": "true" }, initial),
    el(
      "span",
      { class: "name" },
      el("bdi", {}, title),
      place === "direct" ? format.platform(address) : address,
    ),
    format.relative(at),
    el("span", { class: "preview" }, ...highlighted(text ?? "No messages are stored.", search)),
  );
  return el("li", {}, link);
}

/**
 * @param {string} text
 * @param {string} search
 */
function highlighted(text, search) {
  if (!search) return [text];
  const pattern = new RegExp(search.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"), "giu");
  const mark = (/** @type {RegExpExecArray} */ [found]) => el("mark", {}, found);
  return split(text, pattern, mark, (plain) => plain);
}
