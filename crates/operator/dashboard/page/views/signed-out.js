import { el } from "../dom.js";

/** @param {string | undefined} why */
export const signedOut = (why) =>
  el(
    "main",
    { class: "signed-out" },
    el("img", { src: "icon.svg", alt: "" }),
    el("h1", {}, "Sign in to operator"),
    why && el("p", { class: "callout warn", role: "alert" }, why),
    el("p", {}, "Run this command on the gateway's machine, and open the link that it prints."),
    el("pre", {}, "operator dashboard"),
    el("p", { class: "meta" }, "A link works once, for 10 minutes. A session lasts 12 hours."),
  );
