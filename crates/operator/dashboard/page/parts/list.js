// A list that is loaded page by page.

import { get } from "../api.js";
import { el, sync } from "../dom.js";
import { live } from "../poll.js";

/** How many more items a click asks for, at least. */
const STEP = 25;

/**
 * @template T
 * @typedef {object} Source
 * @property {string} path
 * @property {Record<string, string>} [query]
 * @property {(item: T) => string | number} key Only the first item with each key is shown.
 * @property {(item: T) => Element} render
 * @property {Element} empty
 * @property {number} [refreshMs] Without it, the list is loaded once.
 * @property {string} [style]
 */

/**
 * The gateway reads a bounded number of rows for each request, so a search may need many of them.
 * @template T
 * @param {AbortSignal} signal
 * @param {Source<T>} source
 */
export function pagedList(signal, { path, query, key, render, empty, refreshMs, style = "card rows" }) {
  const start = () => ({
    items: /** @type {Map<string | number, T>} */ (new Map()),
    from: /** @type {string | null} */ (""),
  });
  let [loaded, wanted] = [start(), STEP];

  const list = el("ul", { class: style });
  const searching = el("p", { class: "more working", role: "status" }, "Searching older entries");
  const more = el("button", { class: "more", type: "button", onclick: showMore }, "Show more");
  const content = el("div", {}, list, empty, searching, more);
  const { element, refresh } = live(signal, content, update);

  function showMore() {
    wanted = loaded.items.size + STEP;
    refresh();
  }

  async function loadPage() {
    /** @type {Page<T>} */
    const page = await get(path, { ...query, from: loaded.from }, signal);
    for (const item of page.items) if (!loaded.items.has(key(item))) loaded.items.set(key(item), item);
    loaded.from = page.next;
  }

  async function update() {
    const isShort = () => loaded.from !== null && loaded.items.size < wanted;
    if (refreshMs) {
      loaded = start();
      while (isShort()) await loadPage();
    } else if (isShort()) {
      await loadPage();
    }
    sync(list, [...loaded.items.values()], render);
    list.hidden = loaded.items.size === 0;
    empty.toggleAttribute("hidden", !list.hidden || isShort());
    searching.hidden = !isShort();
    more.hidden = loaded.from === null || isShort();
    return isShort() ? 0 : (refreshMs ?? Infinity);
  }

  return element;
}
