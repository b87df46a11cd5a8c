// A call that waits for a yes or a no.

import { act } from "../api.js";
import { el } from "../dom.js";
import { relative } from "../format.js";
import { actionButton, confirmed, toast } from "./feedback.js";
import { conversationLink, meta } from "./layout.js";
import { inline } from "./prose.js";

/** @param {Approval} approval */
export function approvalCard(approval) {
  const { conversation, token, verbatim } = approval;
  async function approve() {
    await act(conversation, { action: "approve", token });
    toast("The call was approved.");
  }
  async function deny() {
    const reason = el("input", { type: "text", maxlength: "1000", autocomplete: "off", autofocus: true });
    const field = el("label", {}, "Reason for the model (optional)", reason);
    if (!(await confirmed("Deny this call?", "Deny the call", field))) return;
    await act(conversation, { action: "deny", token, reason: reason.value });
    toast("The call was denied.");
  }
  return el(
    "li",
    { class: "card approval" },
    el("strong", {}, "Approval needed for ", el("code", {}, approval.tool)),
    meta(approval.person, conversationLink(approval), relative(approval.asked_at)),
    el("pre", {}, verbatim),
    el("p", {}, ...inline(approval.why), " Rule: ", el("code", {}, approval.rule)),
    el(
      "div",
      { class: "buttons" },
      el("span", { class: "meta" }, el("span", {}, "Expires ", relative(approval.expires_at))),
      actionButton("Deny", {}, deny),
      actionButton("Approve", { class: "primary" }, approve),
    ),
  );
}
