import { approvalCard } from "../parts/approval.js";
import { heading } from "../parts/layout.js";
import { pagedList } from "../parts/list.js";
import { empty } from "../parts/states.js";

const REFRESH_MS = 2000;

/** @param {Visit} visit */
export const approvals = ({ signal }) => [
  heading("Approvals", "Calls that wait for a decision. The chat is told what you decide."),
  pagedList(signal, {
    path: "approvals",
    key: (/** @type {Approval} */ { token }) => token,
    render: approvalCard,
    empty: empty(
      "approvals",
      "Nothing needs approval",
      "A call appears here when a rule asks before it runs.",
    ),
    refreshMs: REFRESH_MS,
    style: "stack",
  }),
];
