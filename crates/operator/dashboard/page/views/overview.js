import { get } from "../api.js";
import { el, sync } from "../dom.js";
import * as format from "../format.js";
import { bar } from "../parts/charts.js";
import { badge, conversationLink, facts, figure, heading, meta, row, section } from "../parts/layout.js";
import { empty } from "../parts/states.js";
import { currentCall, stateBadge, stopButton } from "../parts/work.js";
import { live } from "../poll.js";

const REFRESH_MS = 2000;
/** The share of a cap at which chats are warned too. */
const NEAR_CAP = 0.8;
const STORE_FAILS = "The store cannot be written. Nothing is acknowledged or run until it works again.";
const CAP_REACHED = "A daily cap is used up. The model is not asked again until midnight.";

/** @type {Record<string, Tone>} */
const CHANNEL_TONES = { connected: "good", reconnecting: "warn", token_rejected: "bad" };

/** @param {Visit} visit */
export function overview({ signal }) {
  const [warnings, figures, gateway] = [
    el("div", { class: "stack" }),
    el("div"),
    el("div", { class: "card" }),
  ];
  const [turns, channels] = [el("ul", { class: "card rows" }), el("ul", { class: "card rows" })];
  const idle = empty("terminal", "Nothing is running", "Turns appear here while they run or wait.");
  const content = el(
    "div",
    { class: "sections" },
    warnings,
    figures,
    section("Running and waiting", turns, idle),
    el("div", { class: "pair" }, section("Channels", channels), section("Gateway", gateway)),
  );
  async function update() {
    /** @type {Overview} */
    const { status, work, today } = await get("overview", {}, signal);
    const problems = problemsOf(status, today);
    sync(warnings, problems, ({ tone, text }) => el("p", { class: `callout ${tone}` }, text));
    sync(figures, [{ today, states: work.map(({ state }) => state) }], todaysFigures);
    sync(turns, work, turnRow);
    sync(channels, status.channels, channelRow);
    sync(gateway, [gatewayFacts(status)], facts);
    warnings.hidden = problems.length === 0;
    turns.hidden = work.length === 0;
    idle.hidden = !turns.hidden;
    return REFRESH_MS;
  }
  return [heading("Overview", "What the bot is doing now."), live(signal, content, update).element];
}

/**
 * @param {Status} status
 * @param {Overview["today"]} today
 */
function problemsOf({ store_writable, channels, mcp_servers, warnings }, today) {
  const down = channels
    .filter(({ error }) => error)
    .map(({ name }) => `${format.platform(name)} is not connected.`);
  const isCapped =
    today.cost >= (today.cost_cap || Infinity) || today.tokens >= (today.token_cap || Infinity);
  const failures = [...(store_writable ? [] : [STORE_FAILS]), ...(isCapped ? [CAP_REACHED] : []), ...down];
  const servers = mcp_servers.flatMap(({ name, error }) =>
    error ? [`The MCP server ${name} ${error}.`] : [],
  );
  return [
    ...failures.map((text) => ({ tone: "bad", text })),
    ...[...servers, ...warnings].map((text) => ({ tone: "warn", text })),
  ];
}

/** @param {{today: Overview["today"], states: Work["state"][]}} data */
function todaysFigures({ today, states }) {
  const count = (/** @type {Work["state"]} */ wanted) => states.filter((state) => state === wanted).length;
  const review = count("approval") > 0 ? el("a", { href: "#/approvals" }, "Review") : "None is pending";
  return el(
    "div",
    { class: "figures" },
    figure("Running", `${count("running")}`, meta(`${count("waiting")} waiting`)),
    figure("Approvals", `${count("approval")}`, meta(review)),
    againstCap("Cost today", today.cost, today.cost_cap, format.cost),
    againstCap("Tokens today", today.tokens, today.token_cap, format.tokens),
  );
}

/**
 * @param {string} label
 * @param {number} used
 * @param {number | null} cap
 * @param {(value: number) => string} show
 */
function againstCap(label, used, cap, show) {
  if (!cap) return figure(label, show(used), meta("No daily cap"));
  const share = used / cap;
  const tone = share >= 1 ? "bad" : share >= NEAR_CAP ? "warn" : "";
  return figure(label, show(used), meta(`${Math.floor(share * 100)}% of ${show(cap)}`), bar(share, tone));
}

/** @param {Work} work */
function turnRow(work) {
  const text = el("p", { class: "clamped", dir: "auto" }, work.text);
  const origin = meta(format.name(work.person), conversationLink(work), format.relative(work.at));
  return row([text, currentCall(work), origin], stateBadge(work), stopButton(work));
}

/** @param {Channel} channel */
function channelRow({ name, state, bot, error, open_to_everyone }) {
  return row(
    [
      el("strong", {}, format.platform(name)),
      meta(bot, open_to_everyone && "Open to everyone"),
      error && el("p", { class: "cause" }, error),
    ],
    badge(CHANNEL_TONES[state] ?? "plain", format.capitalised(state.replaceAll("_", " "))),
  );
}

/**
 * @param {Status} status
 * @returns {[string, string][]}
 */
const gatewayFacts = (status) => [
  ["State", `${status.ready ? "Ready" : "Not ready"}, up for ${format.duration(status.uptime_seconds)}`],
  ["Model", status.model ?? "None is configured"],
  ["Sandbox", status.sandbox],
  ["Version", status.version],
];
