// Numbers, times and names as people read them.

import { el } from "./dom.js";

const LOCALE = "en-GB";
/** The settings allow a later expiry than a Date can hold. */
const LAST_DATE = 8.64e15;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const withDate = new Intl.DateTimeFormat(LOCALE, { dateStyle: "medium", timeStyle: "medium" });
const timeOnly = new Intl.DateTimeFormat(LOCALE, { timeStyle: "short" });
const dateOnly = new Intl.DateTimeFormat(LOCALE, { dateStyle: "full" });
const shortDay = new Intl.DateTimeFormat(LOCALE, { day: "numeric", month: "short", timeZone: "UTC" });

/** @type {[string, number][]} */
const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

/** @type {Record<string, string>} */
const PLATFORMS = { dingtalk: "DingTalk", line: "LINE", onebot: "OneBot", qq: "QQ", whatsapp: "WhatsApp" };

/** @param {number} count */
export const tokens = (count) => compact.format(count);

/** Prices have no currency in the settings, so none is shown. */
export const cost = (/** @type {number} */ amount) =>
  amount.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: amount < 0.1 ? 4 : 2 });

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} address Or a channel's name. */
export function platform(address) {
  const [name = ""] = address.split(":");
  return PLATFORMS[name] ?? capitalised(name);
}

/** A person's label without the id that follows their name. */
export const name = (/** @type {string} */ label) => label.replace(/ \([^()]*\)$/, "");

/** @param {Conversation} conversation */
export function title({ place, person }) {
  if (place === "direct") return person ? name(person) : "Direct chat";
  return person ? `${name(person)} in a ${place}` : capitalised(place);
}

/** In its largest whole unit. */
export function duration(/** @type {number} */ seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? ["s", 1];
  return `${Math.floor(seconds / size)} ${unit}`;
}

/** In the largest unit that divides it. */
export function interval(/** @type {number} */ seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds % size === 0) ?? ["s", 1];
  return `${seconds / size} ${unit}`;
}

/** @param {string} day As in 2026-03-01. */
export const day = (day) => shortDay.format(new Date(day));

/** @param {number} at */
export const date = (at) => dateOnly.format(at);

/** @param {number} at */
export const moment = (at) => withDate.format(Math.min(at, LAST_DATE));

/** @param {number} at */
export const clock = (at) => el("time", { title: moment(at) }, timeOnly.format(at));

/** A time such as "5 min ago", which `updateTimes` keeps right. */
export const relative = (/** @type {number} */ at) =>
  el("time", { title: moment(at), "data-at": String(at) }, distance(at));

export function updateTimes() {
  for (const time of document.querySelectorAll("time[data-at]")) {
    const text = distance(Number(time.getAttribute("data-at")));
    if (time.textContent !== text) time.textContent = text;
  }
}

/** @param {number} at */
function distance(at) {
  const seconds = (at - Date.now()) / 1000;
  if (Math.abs(seconds) < 5) return "just now";
  return seconds > 0 ? `in ${duration(seconds)}` : `${duration(-seconds)} ago`;
}
