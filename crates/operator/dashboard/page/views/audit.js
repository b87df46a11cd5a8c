import { el } from "../dom.js";
import * as format from "../format.js";
import { choice, filtered, textField } from "../parts/filters.js";
import { facts, heading, outcomeBadge } from "../parts/layout.js";
import { pagedList } from "../parts/list.js";
import { empty } from "../parts/states.js";

const REFRESH_MS = 5000;
const DAY_MS = 86_400_000;

/** @param {Visit} visit */
export function audit(visit) {
  const fields = [
    textField("tool", "Tool"),
    textField("sender", "Sender"),
    textField("conversation", "Conversation"),
    choice("verdict", "Verdict", [
      ["", "Any verdict"],
      ["allow", "Allow"],
      ["ask", "Ask"],
      ["deny", "Deny"],
    ]),
    choice("days", "Period", [
      ["", "Any time"],
      ["1", "Last 24 hours"],
      ["7", "Last 7 days"],
      ["30", "Last 30 days"],
    ]),
  ];
  const { form, results } = filtered(visit, fields, ({ days, ...filters }, signal) => {
    const query = { ...filters, since: days ? `${Date.now() - Number(days) * DAY_MS}` : "" };
    const isFiltered = Object.values(query).some(Boolean);
    return pagedList(signal, {
      path: "audit",
      query,
      key: (/** @type {AuditRow} */ { id }) => id,
      render: auditRow,
      empty: isFiltered
        ? empty("search", "No call matches", "Try fewer filters, or a longer period.")
        : empty("audit", "No calls yet", "Every tool call is recorded here before it runs."),
      refreshMs: isFiltered ? undefined : REFRESH_MS,
    });
  });
  return [heading("Audit", "Every tool call, and everything that was done from this page."), form, results];
}

/** @param {AuditRow} record */
function auditRow(record) {
  const summary = el(
    "summary",
    {},
    el("span", { class: "call-line" }, el("b", {}, record.tool), el("code", {}, record.command)),
    outcomeBadge(record.outcome),
    el("span", { class: "sender" }, record.sender),
    format.relative(record.at),
  );
  const details = facts([
    ["Time", format.moment(record.at)],
    ["Conversation", record.conversation],
    ["Verdict", record.verdict],
    ["Rule", record.rule],
    ["Approved by", record.approver],
    ["Sandbox", record.profile],
    ["Outcome", record.outcome],
    ["Arguments", el("pre", { tabindex: "0" }, record.arguments)],
  ]);
  return el("li", {}, el("details", { class: "record" }, summary, details));
}
