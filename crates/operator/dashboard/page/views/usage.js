import { get } from "../api.js";
import { el, sync } from "../dom.js";
import * as format from "../format.js";
import { columns, ranking } from "../parts/charts.js";
import { choice, filtered } from "../parts/filters.js";
import { figure, heading, section } from "../parts/layout.js";
import { empty } from "../parts/states.js";
import { live } from "../poll.js";

const REFRESH_MS = 60_000;
const DEFAULT_DAYS = "30";

/** @param {Visit} visit */
export function usage(visit) {
  const fields = [
    choice("measure", "Measure", [
      ["", "Tokens"],
      ["cost", "Cost"],
    ]),
    choice("days", "Period", [
      ["", `Last ${DEFAULT_DAYS} days`],
      ["7", "Last 7 days"],
      ["90", "Last 90 days"],
    ]),
  ];
  const { form, results } = filtered(visit, fields, ({ measure, days }, signal) => {
    const content = el("div");
    const update = async () => {
      /** @type {Usage} */
      const used = await get("usage", { days: days || DEFAULT_DAYS }, signal);
      sync(content, [used], () => charts(used, measure === "cost" ? "cost" : "tokens"));
      return REFRESH_MS;
    };
    return live(signal, content, update).element;
  });
  return [heading("Usage", "Tokens, and their cost at the prices in the settings.", form), results];
}

/**
 * @param {Usage} usage
 * @param {"tokens" | "cost"} measure
 */
function charts({ days, by_day, by_model, by_person }, measure) {
  if (by_day.length === 0)
    return empty("usage", "No usage in this period", "Each request to a model is counted here.");
  const total = (/** @type {"tokens" | "cost"} */ of) => by_day.reduce((sum, share) => sum + share[of], 0);
  const isPriced = total("cost") > 0;
  if (!isPriced && measure === "cost") {
    return empty(
      "usage",
      "No cost is known",
      "Give a model a price in the settings, and its cost is counted.",
    );
  }
  const toBar = (/** @type {Share} */ share) => ({
    label: share.name,
    value: share[measure],
    text: `${format.tokens(share.tokens)} tokens${isPriced ? ` · cost ${format.cost(share.cost)}` : ""}`,
  });
  const daily = days.map((day) =>
    toBar({ tokens: 0, cost: 0, ...by_day.find(({ name }) => name === day), name: format.day(day) }),
  );
  const cost = (/** @type {number} */ amount) => (isPriced ? format.cost(amount) : "No price");
  return el(
    "div",
    { class: "sections" },
    el(
      "div",
      { class: "figures" },
      figure("Tokens", format.tokens(total("tokens"))),
      figure("Tokens a day", format.tokens(Math.round(total("tokens") / days.length))),
      figure("Cost", cost(total("cost"))),
      figure("Cost a day", cost(total("cost") / days.length)),
    ),
    section("By day", columns(daily, measure === "cost" ? format.cost : format.tokens)),
    el(
      "div",
      { class: "pair" },
      section("By model", ranking(by_model.map(toBar))),
      section("By person", ranking(by_person.map(toBar))),
    ),
  );
}
