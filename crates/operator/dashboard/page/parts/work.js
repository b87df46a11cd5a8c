// A turn that has not ended.

import { act } from "../api.js";
import { el } from "../dom.js";
import { actionButton, toast } from "./feedback.js";
import { badge } from "./layout.js";

/** @type {Record<Work["state"], [Tone, string]>} */
const STATES = {
  running: ["good", "Running"],
  approval: ["warn", "Needs approval"],
  waiting: ["plain", "Waiting"],
  stopping: ["plain", "Stopping"],
};

/** @param {Work} work */
export const stateBadge = ({ state }) => badge(...STATES[state]);

/** @param {Work} work */
export const currentCall = ({ tool, command }) =>
  tool && el("p", { class: "call-line" }, el("b", {}, tool), el("code", {}, command));

/** @param {Work} work */
export function stopButton({ state, conversation, turn }) {
  const stop = async () => {
    await act(conversation, { action: "stop", turn });
    toast("The turn is being stopped.");
  };
  return state !== "stopping" && actionButton("Stop", {}, stop);
}
