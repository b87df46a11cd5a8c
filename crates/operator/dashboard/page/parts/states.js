// What a view shows in place of its data.

import { el } from "../dom.js";
import { icon } from "./icons.js";

export const loading = () =>
  el("div", { class: "skeleton", role: "status", "aria-label": "Loading" }, el("i"), el("i"), el("i"));

/**
 * @param {string} iconName
 * @param {string} heading
 * @param {string} hint
 */
export const empty = (iconName, heading, hint) =>
  el("div", { class: "state" }, icon(iconName), el("strong", {}, heading), el("p", {}, hint));

/**
 * @param {string} cause
 * @param {{isStale: boolean, retry: () => void}} options `isStale` if earlier data is still shown.
 */
export function failed(cause, { isStale, retry }) {
  if (isStale) return el("p", { class: "callout bad stale", role: "alert" }, `This is out of date. ${cause}`);
  return el(
    "div",
    { class: "state failed", role: "alert" },
    icon("alert"),
    el("strong", {}, "This could not be loaded"),
    el("p", {}, cause),
    el("button", { type: "button", onclick: retry }, "Try again"),
  );
}
