// What a turn did to the files, and the button that takes it back.

import { act, get } from "../api.js";
import { el, fill } from "../dom.js";
import { live } from "../poll.js";
import { actionButton, confirmed, toast } from "./feedback.js";
import { badge } from "./layout.js";

const MAX_LINES = 3000;
const MAX_PATHS = 50;
const NONE = "No changes are on record. The turn made none, or undo is off, or it no longer keeps them.";

/** These characters reorder a line, so that a script could pass for a text file. */
const revealed = (/** @type {string} */ text) =>
  text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (c) => `<U+${c.charCodeAt(0).toString(16).toUpperCase()}>`);

/**
 * The diff is worked out only when it is opened.
 * @param {{conversation: number, turn: number}} target
 * @param {AbortSignal} signal
 */
export function changesOf(target, signal) {
  const details = el("details", { class: "changes" }, el("summary", {}, "File changes"));
  const [content, loaded] = [el("div", { class: "stack" }), new AbortController()];
  async function load() {
    const path = `conversations/${target.conversation}/turns/${target.turn}/changes`;
    /** @type {Changes | null} */
    const changes = await get(path, {}, signal);
    fill(content, ...(changes ? describe(changes, target) : [el("p", { class: "meta" }, NONE)]));
    loaded.abort();
    return Infinity;
  }
  const open = () => details.append(live(AbortSignal.any([signal, loaded.signal]), content, load).element);
  details.addEventListener("toggle", open, { once: true });
  return details;
}

/**
 * @param {Changes} changes
 * @param {{conversation: number, turn: number}} target
 */
function describe({ added, changed, removed, diff, diff_is_cut }, { conversation, turn }) {
  async function undo() {
    const effect = "Its files are put back as they were. Files that changed afterwards are left alone.";
    if (!(await confirmed("Undo this turn?", "Undo", el("p", {}, effect)))) return;
    await act(conversation, { action: "undo", turn });
    toast("The undo was requested. Its result appears at the end of the conversation.");
  }
  const files = [...paths("good", "Added", added), ...paths("warn", "Changed", changed)];
  const lines = revealed(diff).replace(/\n$/, "").split("\n");
  return [
    el("ul", { class: "files" }, ...files, ...paths("bad", "Removed", removed)),
    diff && el("pre", { class: "diff", tabindex: "0" }, ...diffLines(lines.slice(0, MAX_LINES))),
    (diff_is_cut || lines.length > MAX_LINES) &&
      el("p", { class: "meta" }, "The diff is too long to show whole."),
    el("div", { class: "buttons" }, actionButton("Undo this turn", {}, undo)),
  ];
}

/**
 * @param {Tone} tone
 * @param {string} label
 * @param {Listed} listed
 */
function paths(tone, label, { items, count }) {
  const rest = count > MAX_PATHS ? [`and ${count - MAX_PATHS} more`] : [];
  const names = [...items.slice(0, MAX_PATHS).map((path) => el("code", {}, revealed(path))), ...rest];
  return names.map((name) => el("li", {}, badge(tone, label), name));
}

/**
 * Lines are counted, since a removed line that begins with two dashes looks like a file's header.
 * @param {string[]} lines
 */
function diffLines(lines) {
  let left = 0;
  return lines.map((line) => {
    const hunk = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/.exec(line);
    const sign = line.charAt(0);
    let kind = "hunk";
    if (hunk) left = Number(hunk[1] ?? 1) + Number(hunk[2] ?? 1);
    else if (sign !== "\\" && left <= 0) kind = "file";
    else if (sign !== "\\") {
      kind = { "+": "added", "-": "removed" }[sign] ?? "same";
      left -= kind === "same" ? 2 : 1;
    }
    return el("span", { class: kind }, line);
  });
}
