// Lists of jobs.
import * as api from "./api.js";
import { h } from "./dom.js";
import { findingName } from "./findings.js";
import * as format from "./format.js";
import { verdict } from "./job.js";
import { card, choice, empty, jobLink, shown, table, theirs, userLink } from "./parts.js";
import { hereWith, route } from "./route.js";

const ORDERS = new Map([["idle", "Most wasted"], ["billed", "Largest"], ["start", "Latest"]]);
const FILTERS = ["user", "account", "partition", "name", "node", "since", "until"];
export const ROWS = 25; // on a page

/** @param {Job[]} jobs */
export function jobTable(jobs) {
  if (jobs.length === 0) return empty("None.");
  return h("div.wide", {}, table(
    ["Job", "User.optional", "Verdict", "GPUs.number.optional", "Use.number.optional",
      "Wasted.number", "Started.number.optional", "Ended.number.optional"],
    jobs.map((job) => ({ key: String(job.key), cells: [
      [jobLink(job), " ", job.name && h("small", {}, theirs(job.name)),
        h("small.narrow", {}, !job.end ? `from ${format.moment(job.start)}`
          : format.period(format.epoch(job.start), format.epoch(job.end)))],
      userLink(job.user, "Unknown"), verdict(job, true), format.number(job.gpus.length),
      format.percent(job.utilization), format.hours(job.billed_idle_seconds),
      format.moment(job.start),
      job.end ? format.moment(job.end) : h("span.muted", {}, "running"),
    ] }))));
}

/**
 * Links to the pages before and after. They are for a card whose id is "jobs".
 * @param {Known<number>} next @param {api.Parameters} [kept]
 */
export function pages(next, kept, [first, more] = ["Latest jobs", "Earlier jobs"]) {
  const before = route().options.get("before");

  return Boolean(before || next) && h("p.more", { "data-key": "pages" },
    before && h("a", { href: hereWith({ before: null }) }, first),
    next !== null && h("a", { href: hereWith({ ...kept, before: next }) }, more));
}

/**
 * A card of jobs, which the link may sort, and narrow to a verdict or a finding.
 * @param {string} title @param {api.Parameters} filter
 */
export function sortedJobs(title, filter) {
  const [before, finding, judged, order] =
    ["before", "finding", "verdict", "sort"].map((name) => route().options.get(name));
  const sort = order ?? "idle";
  const answer = api.jobs({ ...filter, finding, verdict: judged, sort, limit: ROWS, before });
  const only = [finding && findingName(finding), judged && format.sentence(judged)].filter(Boolean);

  return card("jobs", [`${title} `, only.length > 0 && h("small", {}, only.join(", "), " · ",
    h("a", { href: hereWith({ finding: null, verdict: null, before: null }) }, "show all"))],
  choice("Order", sort, [...ORDERS].map(([value, text]) =>
    ({ value, text, href: hereWith({ sort: value, before: null }) }))),
  shown(answer, (page) =>
    [jobTable(page.jobs), pages(page.next_before, {}, ["First jobs", "More jobs"])]));
}

/** @returns {import("./parts.js").View} */
export function jobsView() {
  const { options } = route(), filter = [...options].filter(([name]) => FILTERS.includes(name));
  const title = options.get("finding") ? findingName(options.get("finding") ?? "") : "Jobs";

  return { title, body: [
    h("div.lead", {}, h("h1", {}, title, " ", h("small", {},
      filter.map(([name, value], i) => theirs(`${i ? " · " : ""}${name} ${value}`))))),
    sortedJobs("Jobs", Object.fromEntries(filter)),
  ] };
}
