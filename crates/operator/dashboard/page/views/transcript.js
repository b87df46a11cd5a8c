import { get } from "../api.js";
import { el, sync } from "../dom.js";
import * as format from "../format.js";
import { approvalCard } from "../parts/approval.js";
import { changesOf } from "../parts/changes.js";
import { entry, message } from "../parts/entry.js";
import { actionButton } from "../parts/feedback.js";
import { icon } from "../parts/icons.js";
import { heading } from "../parts/layout.js";
import { empty } from "../parts/states.js";
import { currentCall, stateBadge, stopButton } from "../parts/work.js";
import { live } from "../poll.js";

const BUSY_REFRESH_MS = 600;
const IDLE_REFRESH_MS = 2000;
/** A reader who is this close to the end is kept there. */
const FOLLOW_PX = 120;

/** @typedef {{entry: Entry} | {day: string} | {writing: string} | {work: Work} | {approval: Approval}} Line */
/** @typedef {Line | {unanswered: [string, number, string]} | {changes: {conversation: number, turn: number}}} Item */

/** @param {Visit} visit */
export function transcript({ id, query, signal }) {
  const found = Number(query.get("entry")) || undefined;
  /** @type {Entry[]} */
  let entries = [];
  /** @type {Transcript | undefined} */
  let latest;

  const [header, list] = [el("div", { class: "transcript-header" }), el("ol", { class: "transcript" })];
  const none = empty(
    "conversations",
    "No messages are stored",
    "They were forgotten, or are past their retention.",
  );
  const earlier = actionButton("Show earlier messages", { class: "more" }, loadEarlier);
  const later = el("button", { class: "more", type: "button", hidden: true }, "Show later messages");
  const content = el("div", {}, header, earlier, list, none, later);
  const { element, refresh } = live(signal, content, update);
  later.addEventListener("click", refresh);

  /** @type {(span: {before?: number, after?: number}) => Promise<Transcript>} */
  const load = (span) => get(`conversations/${encodeURIComponent(id ?? "")}`, span, signal);

  async function loadEarlier() {
    const page = await load({ before: entries[0]?.id });
    const fromEnd = document.documentElement.scrollHeight - scrollY;
    entries = [...page.entries, ...entries];
    earlier.hidden = !page.has_more;
    draw();
    scrollTo(0, document.documentElement.scrollHeight - fromEnd);
  }

  async function update() {
    const isFirst = !latest;
    // The last entry is loaded again. If it is gone, so are all before it.
    const last = entries.at(-1)?.id ?? 0;
    latest = await load(isFirst ? { before: found && found + 1 } : { after: last - 1 });
    const wasAtEnd =
      later.hidden && document.documentElement.scrollHeight - scrollY - innerHeight < FOLLOW_PX;
    const isForgotten = latest.entries[0]?.id !== last;
    entries = [...(isForgotten ? [] : entries.slice(0, -1)), ...latest.entries];
    if (isForgotten) earlier.hidden = true;
    if (isFirst) earlier.hidden = !latest.has_more;
    else later.hidden = !latest.has_more;
    content.hidden = false;
    draw();
    if (found && isFirst) list.querySelector(".found")?.scrollIntoView({ block: "center" });
    else if (isFirst || (wasAtEnd && !found)) scrollTo(0, document.documentElement.scrollHeight);
    if (found && isFirst) return 0;
    if (!later.hidden) return Infinity;
    return latest.work.length > 0 ? BUSY_REFRESH_MS : IDLE_REFRESH_MS;
  }

  function draw() {
    if (!latest) return;
    const { conversation } = latest;
    sync(header, [format.title(conversation)], (title) => heading(title, conversation.address));
    const items = [...stored(entries, latest), ...(later.hidden ? underWay(latest) : [])];
    none.hidden = items.length > 0;
    sync(list, items, render);
  }

  /** @param {Item} item */
  function render(item) {
    if ("day" in item) return el("li", { class: "day" }, item.day);
    if ("entry" in item) return el("li", { class: item.entry.id === found && "found" }, entry(item.entry));
    if ("changes" in item) return el("li", {}, changesOf(item.changes, signal));
    if ("unanswered" in item) return el("li", {}, message(...item.unanswered));
    if ("writing" in item) return el("li", {}, message(null, null, item.writing));
    return "approval" in item ? approvalCard(item.approval) : progress(item.work);
  }

  return [el("a", { class: "back", href: "#/conversations" }, icon("back"), "All conversations"), element];
}

/**
 * The entries, with a line before each day, and the file changes after each ended turn that could make any.
 * @param {Entry[]} entries
 * @param {Transcript} latest
 */
function stored(entries, { conversation, work, approvals }) {
  const lastOfTurn = new Map(entries.map((entry) => [entry.turn, entry]));
  const writers = new Set(entries.filter(({ call }) => call?.may_write).map(({ turn }) => turn));
  for (const { turn } of work) writers.delete(turn);
  /** @type {Item[]} */
  const items = [];
  const days = new Set();
  for (const entry of entries) {
    const [day, turn] = [format.date(entry.at), entry.turn];
    if (!days.has(day)) items.push({ day });
    days.add(day);
    const isPending = entry.kind === "request" && entry === entries.at(-1) && approvals.length > 0;
    if (!isPending) items.push({ entry });
    if (writers.has(turn) && lastOfTurn.get(turn) === entry) {
      items.push({ changes: { conversation: conversation.id, turn } });
    }
  }
  return items;
}

/** @param {Transcript} latest */
function underWay({ work, writing, approvals }) {
  return work.flatMap((turn, position) => {
    /** @type {Item[]} */
    const items = turn.is_in_transcript ? [] : [{ unanswered: [turn.person, turn.at, turn.text] }];
    if (position === 0)
      items.push(...(writing ? [{ writing }] : []), ...approvals.map((approval) => ({ approval })));
    return [...items, { work: turn }];
  });
}

/** @param {Work} work */
function progress(work) {
  const thinking = work.state === "running" && el("p", { class: "working" }, "Working");
  const doing = el("div", { class: "body" }, currentCall(work) || thinking);
  return el("li", { class: "progress" }, stateBadge(work), doing, stopButton(work));
}
