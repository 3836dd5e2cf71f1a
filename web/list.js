// Lists of jobs.
import { h } from "./dom.js";
import * as format from "./format.js";
import { use, verdict } from "./job.js";
import { empty, jobLink, table, theirs, userLink } from "./parts.js";
import { hereWith, route } from "./route.js";

export const ROWS = 25; // on a page

/** @param {Job[]} jobs */
export function jobTable(jobs) {
  if (jobs.length === 0) return empty("None.");
  return h("div.wide", {}, table(
    ["Job", "User.optional", "Verdict", "GPUs.number.optional", "Use.number.optional",
      "Wasted.number", "Started.number", "Ended.number"],
    jobs.map((job) => ({ key: String(job.key), cells: [
      [jobLink(job), " ", job.name && h("small", {}, theirs(job.name))],
      userLink(job.user, "Unknown"), verdict(job, true), format.number(job.gpus.length),
      use(job, job.utilization), format.hours(job.idle_seconds), format.moment(job.start),
      job.end ? format.moment(job.end) : h("span.muted", {}, "running"),
    ] }))));
}

/**
 * Links to the pages before and after. They are for a card whose id is "jobs".
 * @param {Known<number>} next @param {import("./api.js").Parameters} [kept]
 */
export function pages(next, kept) {
  const before = route().options.get("before");

  return Boolean(before || next) && h("p.more", { "data-key": "pages" },
    before && h("a", { href: hereWith({ before: null }) }, "Latest jobs"),
    next !== null && h("a", { href: hereWith({ ...kept, before: next }) }, "Earlier jobs"));
}
