// Signs in, and shows the view that the address names.

import { events, explain, isSignedIn, signIn } from "./api.js";
import { fill } from "./dom.js";
import { updateTimes } from "./format.js";
import { toast } from "./parts/feedback.js";
import { current, takeCode } from "./router.js";
import { shell } from "./shell.js";
import { approvals } from "./views/approvals.js";
import { audit } from "./views/audit.js";
import { conversations } from "./views/conversations.js";
import { jobs } from "./views/jobs.js";
import { overview } from "./views/overview.js";
import { signedOut } from "./views/signed-out.js";
import { transcript } from "./views/transcript.js";
import { usage } from "./views/usage.js";

/** @type {import("./shell.js").Section[]} */
const SECTIONS = [
  { path: "", label: "Overview", view: overview },
  { path: "conversations", label: "Conversations", shortLabel: "Chats", view: conversations },
  { path: "approvals", label: "Approvals", view: approvals },
  { path: "usage", label: "Usage", view: usage },
  { path: "audit", label: "Audit", view: audit },
  { path: "jobs", label: "Jobs", view: jobs },
];

let visit = new AbortController();
/** @type {ReturnType<typeof shell> | undefined} */
let frame;

async function route() {
  const code = takeCode();
  const refusal = code === undefined ? undefined : await signIn(code).then(() => undefined, explain);
  if (!isSignedIn()) return showSignedOut(refusal);
  if (refusal) toast(refusal, "bad");

  visit.abort();
  visit = new AbortController();
  frame ??= shell(SECTIONS);
  const { view, id, query } = current();
  const section = SECTIONS.find(({ path }) => path === view);
  if (!section) return location.replace("#/");
  const show = section.view === conversations && id ? transcript : section.view;
  frame.show(section, show({ id, query, signal: visit.signal }));
}

/** @param {string | undefined} why */
function showSignedOut(why) {
  visit.abort();
  frame?.close();
  frame = undefined;
  document.title = "Sign in · operator";
  fill(document.body, signedOut(why));
}

events.addEventListener("signed-out", () => showSignedOut("Your session has ended."));
addEventListener("hashchange", route);
// Another tab has signed in or out.
addEventListener("storage", route);
setInterval(updateTimes, 1000);
route();
