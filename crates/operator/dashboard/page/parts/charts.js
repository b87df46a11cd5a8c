// Bar charts. Each value is also there as text, for the keyboard and for screen readers.

import { el } from "../dom.js";

/** @typedef {{label: string, value: number, text: string}} Bar */

/**
 * @param {number} share From 0 to 1.
 * @param {string} tone
 */
export function bar(share, tone = "") {
  const filled = el("i", { class: share > 0 ? tone : "zero" });
  filled.style.setProperty("--share", `${Math.min(share, 1) * 100}%`);
  return el("span", { class: "bar" }, filled);
}

/** @param {Bar[]} bars */
export function ranking(bars) {
  const most = Math.max(...bars.map(({ value }) => value)) || 1;
  const rows = bars
    .toSorted((a, b) => b.value - a.value)
    .map(({ label, value, text }) =>
      el("li", {}, el("bdi", {}, label), el("span", {}, text), bar(value / most)),
    );
  return el("ol", { class: "card ranking" }, ...rows);
}

/**
 * A column for each bar. The pointer or the arrow keys choose the one whose value is spelled out.
 * @param {Bar[]} bars
 * @param {(value: number) => string} format For the axis.
 */
export function columns(bars, format) {
  const top = roundedUp(Math.max(...bars.map(({ value }) => value)));
  const readout = el("p", { class: "readout", "aria-live": "polite" });
  const items = bars.map(({ value }, at) =>
    el("div", { onpointerenter: () => choose(at) }, bar(value / top)),
  );
  const plot = el("div", { class: "plot", tabindex: "0", role: "group" }, ...items);
  plot.ariaLabel = "Chart by day. The arrow keys choose a day.";
  let chosen = 0;
  /** @param {number} at */
  function choose(at) {
    const next = bars[at];
    if (!next) return;
    items[chosen]?.classList.remove("chosen");
    items[at]?.classList.add("chosen");
    chosen = at;
    readout.replaceChildren(el("strong", {}, next.label), next.text);
  }
  plot.addEventListener("keydown", ({ key }) =>
    choose(chosen + ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0)),
  );
  choose(bars.length - 1);
  /** @type {(name: string, labels: (string | undefined)[]) => Child} */
  const axis = (name, labels) =>
    el("div", { class: name, "aria-hidden": "true" }, ...labels.map((label) => el("span", {}, label)));
  const days = [0, bars.length >> 1, -1].map((at) => bars.at(at)?.label);
  const values = [top, top / 2, 0].map(format);
  return el("div", { class: "card columns" }, readout, axis("y-axis", values), plot, axis("x-axis", days));
}

/** @param {number} value */
function roundedUp(value) {
  if (value <= 0) return 1;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}
