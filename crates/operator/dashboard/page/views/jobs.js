import { act } from "../api.js";
import { el } from "../dom.js";
import * as format from "../format.js";
import { actionButton, confirmed, toast } from "../parts/feedback.js";
import { conversationLink, heading, meta, row, section } from "../parts/layout.js";
import { pagedList } from "../parts/list.js";
import { empty } from "../parts/states.js";

const REFRESH_MS = 3000;

/** @param {Visit} visit */
export function jobs({ signal }) {
  const schedules = pagedList(signal, {
    path: "jobs",
    key: (/** @type {Job} */ { id }) => id,
    render: jobRow,
    empty: empty("jobs", "Nothing is scheduled", "Ask the bot for a reminder or a regular check."),
    refreshMs: REFRESH_MS,
  });
  const processes = pagedList(signal, {
    path: "processes",
    key: (/** @type {Process} */ { id }) => id,
    render: processRow,
    empty: empty("terminal", "No background command is running", "Servers and long builds appear here."),
    refreshMs: REFRESH_MS,
  });
  return [
    heading("Jobs", "Work that goes on without a new message."),
    el(
      "div",
      { class: "sections" },
      section("Schedules", schedules),
      section("Background commands", processes),
    ),
  ];
}

/** @param {Job} job */
function jobRow(job) {
  const text = () => el("p", { class: "clamped", dir: "auto" }, job.message);
  async function remove() {
    if (!(await confirmed("Remove this schedule?", "Remove the schedule", text()))) return;
    await act(job.conversation, { action: "remove_job", id: job.id });
    toast("The schedule is being removed.");
  }
  const condition = job.command && el("code", { class: "clamped" }, job.command);
  const next = el("span", {}, "Next ", format.relative(job.due_at));
  return row(
    [text(), condition, meta(repetition(job), next, format.name(job.person), conversationLink(job))],
    actionButton("Remove", {}, remove),
  );
}

/** @param {Job} job */
function repetition({ repeat, timezone }) {
  if (typeof repeat === "string") return "Once";
  if ("every" in repeat) return `Every ${format.interval(repeat.every.seconds)}`;
  return el("span", {}, el("code", {}, repeat.cron.expression), timezone && ` in ${timezone}`);
}

/** @param {Process} process */
function processRow(process) {
  const command = () => el("code", { class: "clamped" }, process.command);
  async function stop() {
    if (!(await confirmed("Stop this command?", "Stop the command", command()))) return;
    await act(process.conversation, { action: "stop_process", id: process.id });
    toast("The command is being stopped.");
  }
  const started = el("span", {}, "Started ", format.relative(process.started_at));
  return row(
    [
      command(),
      meta(`Process ${process.id}`, started, format.name(process.person), conversationLink(process)),
    ],
    actionButton("Stop", {}, stop),
  );
}
