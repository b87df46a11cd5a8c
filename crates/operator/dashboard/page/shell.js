// What surrounds every view: the navigation, with its count of approvals, and the connection's state.

import { events, get, signOut } from "./api.js";
import { el, fill } from "./dom.js";
import { actionButton } from "./parts/feedback.js";
import { icon } from "./parts/icons.js";
import { poll } from "./poll.js";

/** @typedef {{path: string, label: string, shortLabel?: string, view: (visit: Visit) => Child[]}} Section */

const COUNT_INTERVAL_MS = 4000;

/** @param {Section[]} sections */
export function shell(sections) {
  const closed = new AbortController();
  const { signal } = closed;
  const count = pendingCount(signal);
  const links = new Map(sections.map((section) => [section, link(section, count)]));
  const main = el("main", { tabindex: "-1" });
  fill(
    document.body,
    el("button", { class: "skip", type: "button", onclick: () => main.focus() }, "Skip to the content"),
    el(
      "header",
      { class: "side" },
      el("a", { class: "brand", href: "#/" }, el("img", { src: "icon.svg", alt: "" }), "operator"),
      el("nav", { "aria-label": "Views" }, ...links.values()),
      actionButton("Sign out", { class: "quiet" }, signOut),
    ),
    el("div", { class: "content" }, connectionBanner(signal), main),
  );
  return {
    close: () => closed.abort(),
    /**
     * @param {Section} shown
     * @param {Child[]} content
     */
    show(shown, content) {
      for (const [section, link] of links) link.ariaCurrent = section === shown ? "page" : null;
      document.title = `${shown.label} · operator`;
      const isFirst = !main.hasChildNodes();
      fill(main, ...content);
      scrollTo(0, 0);
      if (!isFirst) main.focus({ preventScroll: true });
    },
  };
}

/**
 * @param {Section} section
 * @param {HTMLElement} count
 */
function link({ path, label, shortLabel = label }, count) {
  return el(
    "a",
    { href: `#/${path}` },
    icon(path || "overview"),
    el("span", { class: "wide-only" }, label),
    el("span", { class: "narrow-only" }, shortLabel),
    path === "approvals" && count,
  );
}

/** @param {AbortSignal} signal */
function pendingCount(signal) {
  const count = el("span", { class: "count", hidden: true });
  const update = async () => {
    /** @type {number} */
    const pending = await get("approvals/count", {}, signal);
    count.hidden = pending === 0;
    count.textContent = `${pending}`;
    return COUNT_INTERVAL_MS;
  };
  poll(signal, update, () => count.setAttribute("hidden", ""));
  return count;
}

/** @param {AbortSignal} signal */
function connectionBanner(signal) {
  const text = "The connection to the gateway is lost. This page keeps trying.";
  const banner = el("p", { class: "banner", role: "alert", hidden: true }, text);
  events.addEventListener("unreachable", () => banner.removeAttribute("hidden"), { signal });
  events.addEventListener("reachable", () => banner.setAttribute("hidden", ""), { signal });
  return banner;
}
