// What a report is asked for: its period, filters and grouping, and the form that sets them.
import { STEPS, addDays, addMonths, isDay, today } from "./calendar.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { seesAll } from "./parts.js";
import { hereWith, route } from "./route.js";

/**
 * @typedef {object} Question
 * @property {string} period empty if it has dates
 * @property {string} first day; empty for no bound
 * @property {string} last day
 * @property {string[]} by
 * @property {Record<string, string | null>} filters
 */

export const KEYS = new Map(Object.entries({
  user: "User", account: "Account", partition: "Partition", qos: "QOS", model: "Model",
  node: "Node", gpu: "GPU", day: "Day", week: "Week", month: "Month",
}));
const FILTERS = ["user", "account", "partition"];
const RECENT = ["this-month", "last-month", "this-week", "last-week"];
const MONTHS = 15, YEARS = 3; // in the menu

/**
 * A period's first day and its last. One that is not understood is left for the server to refuse.
 * @param {string} period @param {string} now today @returns {string[]}
 */
function daysOf(period, now) {
  const monday = STEPS.week.of(now), month = STEPS.month.of(now);

  if (period === "this-week") return [monday, addDays(monday, 6)];
  if (period === "last-week") return [addDays(monday, -7), addDays(monday, -1)];
  if (period === "this-month") return daysOf(month, now);
  if (period === "last-month") return daysOf(addMonths(month, -1), now);
  if (isDay(`${period}-01-01`)) return [`${period}-01-01`, `${period}-12-31`];
  if (isDay(`${period}-01`)) return [`${period}-01`, addDays(`${addMonths(period, 1)}-01`, -1)];
  return isDay(period) ? [period, period] : ["", ""];
}

/** @param {Summary} summary @returns {Question} */
export function question(summary) {
  const { options } = route(), dates = ["from", "to"].map((name) => options.get(name) ?? "");
  const period = dates.some(Boolean) ? "" : options.get("period") || RECENT[0];
  const [first, last] = period ? daysOf(period, today(summary)) : dates;

  return {
    period, first, last, by: (options.get("by") || "user").split(","),
    filters: Object.fromEntries(FILTERS.map((name) => [name, options.get(name)])),
  };
}

/**
 * Why its dates will not do.
 * @param {Question} asked
 */
export function faultOf({ first, last }) {
  const wrong = [first, last].find((day) => day && !isDay(day));

  if (wrong) return `“${wrong}” is not a date such as 2026-11-30.`;
  return last && first > last ? "The last day is before the first." : null;
}

/**
 * The API's bounds. Its `until` is the first moment that is left out.
 * @param {Question} asked
 */
export const windowOf = ({ first, last }) => ({ since: first, until: last && addDays(last, 1) });

/** @param {Question} asked */
export function periodText({ period, first, last }) {
  const [from, to] = [first, last].map((day) => day && STEPS.day.names(day).long);

  if (!from) return to ? `Up to ${to}` : period;
  if (!to) return `From ${from}`;
  if (/^\d{4}$/.test(period)) return period;
  if (/^\d{4}-\d\d$|month$/.test(period)) return STEPS.month.names(first).long;
  return from === to ? from : `${from} to ${to}`;
}

/** @param {Question} asked @param {Summary} summary */
function periodMenu(asked, summary) {
  const now = today(summary);
  const months = [...Array(MONTHS).keys()].map((i) => addMonths(STEPS.month.of(now), -i));
  const years = [...Array(YEARS).keys()].map((i) => String(parseInt(now) - i));
  /** @param {string} value @param {string} text */
  const option = (value, text) =>
    h("option", { value, selected: value === asked.period && "", "data-key": value }, text);

  return h("select", { name: "period" },
    ![...RECENT, ...months, ...years].includes(asked.period) &&
      option(asked.period, asked.period || "These dates"),
    RECENT.map((value) => option(value, format.sentence(value))),
    h("optgroup", { label: "Months" },
      months.map((month) => option(month, STEPS.month.names(month).long))),
    h("optgroup", { label: "Years" }, years.map((year) => option(year, year))));
}

/** @param {string[]} by @param {string} key @param {string} text */
function keyLink(by, key, text) {
  const place = by.indexOf(key), others = by.filter((other) => other !== key);

  return h("span.pair", { "data-key": key },
    h("a", { href: hereWith({ by: key }), "aria-current": place >= 0 && "true" }, text),
    others.length > 0 && h("a.also", {
      href: hereWith({ by: (place < 0 ? [...by, key] : others).join(",") }),
      "aria-label": `${place < 0 ? "Also" : "No longer"} by ${text}`,
      title: `${place < 0 ? "Also" : "No longer"} by ${text}`,
    }, place < 0 ? "+" : "×"));
}

/** @param {Question} asked */
export const keyLinks = ({ by }) => h("nav.keys", { "aria-label": "Group by" },
  [...KEYS].map(([key, text]) => keyLink(by, key, text)));

/** @param {Question} asked @param {Summary} summary */
export function questionForm(asked, summary) {
  /** @param {string | undefined} text @param {Node} control */
  const field = (text, control) => h("label", { "data-key": text }, h("small", {}, text), control);

  return h("form.card", { id: "question", "data-key": "question", "aria-label": "The report" },
    field("Period", periodMenu(asked, summary)),
    field("First day", h("input", { type: "date", name: "from", value: asked.first })),
    field("Last day", h("input", { type: "date", name: "to", value: asked.last })),
    FILTERS.filter((name) => name !== "user" || seesAll(summary)).map((name) =>
      field(KEYS.get(name), h("input", {
        name, value: asked.filters[name], placeholder: "All", maxlength: 128, autocomplete: "off",
        autocapitalize: "off", spellcheck: "false",
      }))));
}

document.addEventListener("change", ({ target }) => {
  if (!(target instanceof HTMLInputElement || target instanceof HTMLSelectElement)) return;
  if (target.form?.id !== "question") return;

  const { from, to } = Object.fromEntries(new FormData(target.form));
  if (target.name === "period") {
    location.hash = hereWith({ period: target.value, from: null, to: null });
  } else if (target.type !== "date") {
    location.hash = hereWith({ [target.name]: target.value.trim() });
  } else if (!target.value || isDay(target.value)) { // a year is typed digit by digit
    location.hash = hereWith({ period: null, from: String(from), to: String(to) });
  }
});
