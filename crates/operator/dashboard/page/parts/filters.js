// A form whose fields decide what is shown beneath it.

import { el, fill } from "../dom.js";
import { remember } from "../router.js";

const TYPING_PAUSE_MS = 250;

/**
 * The fields start from the view's address, and every change goes back into it.
 * @param {Visit} visit
 * @param {HTMLElement[]} fields
 * @param {(values: Record<string, string>, signal: AbortSignal) => Child} render
 */
export function filtered({ query, signal }, fields, render) {
  const form = el("form", { class: "filters", role: "search" }, ...fields);
  const results = el("div");
  for (const [name, value] of query) {
    const field = form.elements.namedItem(name);
    if (field && "value" in field) field.value = value;
  }
  let [shown, timer] = [new AbortController(), 0];
  function show() {
    if (signal.aborted) return;
    const values = Object.fromEntries(
      [...new FormData(form)].map(([name, value]) => [name, `${value}`.trim()]),
    );
    remember(values);
    shown.abort();
    shown = new AbortController();
    fill(results, render(values, AbortSignal.any([signal, shown.signal])));
  }
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", (event) => {
    clearTimeout(timer);
    timer = setTimeout(show, event.target instanceof HTMLSelectElement ? 0 : TYPING_PAUSE_MS);
  });
  show();
  return { form, results };
}

/**
 * @param {string} name
 * @param {string} label
 */
export const textField = (name, label) =>
  el("input", {
    type: "search",
    name,
    placeholder: label,
    "aria-label": label,
    maxlength: "200",
    autocomplete: "off",
    autocapitalize: "off",
  });

/**
 * @param {string} name
 * @param {string} label
 * @param {[string, string][]} options Each a value and its label.
 */
export const choice = (name, label, options) =>
  el(
    "select",
    { name, "aria-label": label },
    ...options.map(([value, text]) => el("option", { value }, text)),
  );
