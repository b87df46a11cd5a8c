// Keeping a view up to date.

import { events, explain } from "./api.js";
import { el, fill } from "./dom.js";
import { failed, loading } from "./parts/states.js";

const RETRY_MS = 3000;
/** An action takes effect a moment after it is accepted. */
const AFTER_ACTION_MS = 250;

/**
 * Runs `update` until `signal` aborts, but not while the tab is hidden.
 * @param {AbortSignal} signal
 * @param {() => Promise<number>} update Gives the milliseconds until the next run, or Infinity.
 * @param {(error: unknown) => void} onError
 * @returns {() => void} Runs it again at once.
 */
export function poll(signal, update, onError) {
  let [timer, isRunning, isWanted] = [0, false, false];
  /** @param {number} delay */
  const schedule = (delay) => {
    clearTimeout(timer);
    if (delay < Infinity) timer = setTimeout(() => document.hidden || run(), delay);
  };
  async function run() {
    isWanted = isRunning;
    if (isRunning || signal.aborted) return;
    isRunning = true;
    const delay = await update().catch((error) => {
      if (!signal.aborted) onError(error);
      return RETRY_MS;
    });
    isRunning = false;
    schedule(isWanted ? 0 : delay);
  }
  document.addEventListener("visibilitychange", () => schedule(0), { signal });
  events.addEventListener("acted", () => setTimeout(run, AFTER_ACTION_MS), { signal });
  queueMicrotask(run);
  return run;
}

/**
 * Shows a loading state until `update` has filled `content`, and the cause for as long as it fails.
 * @param {AbortSignal} signal
 * @param {HTMLElement} content
 * @param {() => Promise<number>} update As in `poll`.
 */
export function live(signal, content, update) {
  const state = el("div", { class: "state-slot" }, loading());
  let cause = "";
  content.hidden = true;
  const refresh = poll(
    signal,
    async () => {
      const delay = await update();
      [content.hidden, cause] = [false, ""];
      fill(state);
      return delay;
    },
    (error) => {
      if (cause === explain(error)) return;
      cause = explain(error);
      fill(state, failed(cause, { isStale: !content.hidden, retry: refresh }));
    },
  );
  return { element: el("div", {}, state, content), refresh };
}
