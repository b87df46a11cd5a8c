// Buttons that do something, the question before it, and the message after it.

import { explain } from "../api.js";
import { el } from "../dom.js";

const TOAST_MS = 6000;

/**
 * @param {string} text
 * @param {Tone} tone
 */
export function toast(text, tone = "plain") {
  document.querySelector(".toast")?.remove();
  const element = el("p", { class: `toast ${tone}`, role: "alert" }, text);
  document.body.append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

/**
 * @param {string} label
 * @param {Record<string, string>} attributes
 * @param {() => Promise<unknown>} action What it throws is shown.
 */
export function actionButton(label, attributes, action) {
  const button = el("button", { type: "button", ...attributes }, label);
  button.addEventListener("click", async (event) => {
    // The second click of a double click could land on the item that has taken this one's place.
    if (event.detail > 1 || button.ariaBusy) return;
    button.ariaBusy = "true";
    await action().catch((error) => toast(explain(error), "bad"));
    button.ariaBusy = null;
  });
  return button;
}

/**
 * @param {string} question
 * @param {string} verb The label of the button that says yes.
 * @param {...Child} details
 * @returns {Promise<boolean>}
 */
export function confirmed(question, verb, ...details) {
  /** @type {HTMLElement} */
  const cancel = el("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const buttons = el(
    "div",
    { class: "buttons" },
    cancel,
    el("button", { class: "danger", value: "yes" }, verb),
  );
  const form = el("form", { method: "dialog" }, el("h2", {}, question), ...details, buttons);
  const dialog = el("dialog", { "aria-label": question }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
