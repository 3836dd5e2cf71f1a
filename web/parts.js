// The pieces that the views share.
import { h } from "./dom.js";
import * as format from "./format.js";
import { WINDOWS, hereWith, jobHref, route, userHref } from "./route.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./dom.js").Part} Part */
/** @typedef {{title: string, body: Child[]}} View */

/**
 * Users' text, which cannot turn the words around it from right to left.
 * @param {string} text
 */
export const theirs = (text) => h("bdi", {}, text);

/** @param {Known<string>} user @param {string} [otherwise] */
export const userLink = (user, otherwise = "another user") =>
  (user === null ? h("span.muted", {}, otherwise) : h("a", { href: userHref(user) }, theirs(user)));

/** @param {Summary} summary */
export const seesAll = (summary) => !summary.private || summary.viewer.admin;

/** @param {JobName} job */
export const jobLabel = (job) =>
  `${job.scheduler === "outsider" ? "Outsider" : "Job"} ${job.alias ?? job.id ?? "(private)"}`;

/** @param {JobName} job */
export const jobLink = (job) =>
  h(job.id === null ? "span" : "a", { href: jobHref(job) }, theirs(jobLabel(job)));

/** @param {string} text */
export const empty = (text) => h("p.empty", {}, text);

export const loading = () => h("p.empty.loading", {}, "Loading…");

/** @param {string} key @param {"bad" | "note"} tone @param {Child[]} text */
export const notice = (key, tone, ...text) => h(`div.notice.${tone}`, { "data-key": key }, ...text);

/** @param {string} key @param {Child} title @param {Child} aside @param {Child[]} body */
export const card = (key, title, aside, ...body) =>
  h("section.card", { id: key, "data-key": key },
    h("div.card-head", {}, h("h2", {}, title), aside), ...body);

/**
 * The drawing of an answer, or why there is none.
 * @template T
 * @param {import("./api.js").Answer<T>} answer
 * @param {(data: T) => Child} draw
 * @returns {Part[]}
 */
export function shown({ data, problem }, draw) {
  if (!data && !problem) return [loading()];
  return [
    problem && notice("problem", "bad", `${data ? "Out of date" : "Not available"}: ${problem}.`),
    data && draw(data),
  ].flat();
}

/**
 * @param {string} label @param {string} value @param {Child} [note]
 * @param {"idle" | "bad" | false} [tone]
 */
export const figure = (label, value, note, tone) =>
  h(`div.figure${tone ? `.${tone}` : ""}`, { "data-key": label },
    h("dt", {}, label), h("dd", {}, h("b", {}, value), h("small", {}, note)));

/** @param {Part[]} figures */
export const figures = (...figures) => h("dl.figures", { "data-key": "figures" }, figures);

/**
 * A row's first cell is its heading.
 * @param {string[]} columns a heading, with ".classes" for its cells
 * @param {{key: Known<string>, cells: Child[]}[]} rows
 */
export function table(columns, rows) {
  const headings = columns.map((column) => column.replace(/(\.[a-z]+)+$/, ""));
  const classes = columns.map((column, i) => column.slice(headings[i].length));

  return h("table", {},
    h("thead", {}, h("tr", {}, headings.map((text, i) => h(`th${classes[i]}`, {}, text)))),
    h("tbody", {}, rows.map(({ key, cells }) => h("tr", { "data-key": key }, cells.map((cell, i) =>
      h((i ? "td" : "th") + classes[i], { scope: !i && "row" }, cell))))));
}

/** @param {{busy: Known<number>, idle: Known<number>}} time @param {number} most */
export const useBars = ({ busy, idle }, most) =>
  h("div", { role: "img", "aria-label": `${format.hours(busy)} used` },
    h("i.key.bar.idle", { share: (idle ?? 0) / most }),
    h("i.key.bar.busy", { share: (busy ?? 0) / most }));

/**
 * Links, of which one is chosen.
 * @param {string} label @param {string} chosen
 * @param {{value: string, text: Child, href: string}[]} links
 */
export const choice = (label, chosen, links) =>
  h("nav.choice", { "aria-label": label }, links.map(({ value, text, href }) =>
    h("a", { href, "aria-current": value === chosen && "true", "data-key": value }, text)));

export const windowChoice = () => choice("Period", route().since, [...WINDOWS.keys()].map(
  (since) => ({ value: since, text: since, href: hereWith({ since, before: null }) })));

/** A link may give any `since` that the API takes. */
export function windowText() {
  const { since } = route();

  return WINDOWS.has(since) ? `last ${WINDOWS.get(since)}`
    : /^\d{4}-|^\d+$|^\D/.test(since) ? `time since ${since}` : `last ${since}`;
}

/**
 * The first of a long list, and a link to more.
 * @template T
 * @param {T[]} items @param {string} option that says how many in the link @param {number} usual
 * @returns {[T[], Part]}
 */
export function firstOf(items, option, usual) {
  const most = Math.max(Number(route().options.get(option)) || 0, usual);
  const more = Math.min(items.length, 4 * most);
  const text = more > most ? `Show ${more === items.length ? "all " : ""}${more}` : "Show fewer";

  return [items.slice(0, most), items.length > usual && h("p.more", { "data-key": option },
    h("a", { href: hereWith({ [option]: more > most && more }) }, text))];
}
