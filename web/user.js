// One user: what they hold, what they wasted, and their jobs.
import * as api from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { historyCard } from "./history.js";
import { timeline, use, verdict, whereabouts } from "./job.js";
import { totalsOf } from "./overview.js";
import {
  card, choice, empty, figure, figures, jobLink, notice, seesAll, shown, theirs, windowChoice,
  windowText,
} from "./parts.js";
import { hereWith, jobHref, route } from "./route.js";
import { tilesCard } from "./tiles.js";

const JOBS = 10; // on a page
const TIMELINES = 8; // of each; the rest are on the job's own page

/** @param {Job} job @param {Summary} summary */
function jobItem(job, summary) {
  return h("article.job", { "data-key": job.key },
    h("h3", {}, jobLink(job), " ", job.name && h("small", {}, theirs(job.name))),
    h("p.muted", {}, `${use(job, job.utilization)} use of `,
      `${format.count(job.gpus.length, "GPU")}. `, whereabouts(job, summary)),
    verdict(job),
    h("div.timelines", {}, job.gpus.slice(0, TIMELINES).map((gpu) => timeline(job, gpu, 96))),
    job.gpus.length > TIMELINES &&
      h("p.more", {}, h("a", { href: jobHref(job) }, `Show all ${job.gpus.length} GPUs`)));
}

/** @param {string} user @param {Summary} summary @param {boolean} active */
function jobsCard(user, summary, active) {
  const { options, since } = route(), before = options.get("before");
  const lists = new Map([
    ["idle", { text: "Idle now", filter: { running: 1, idle: `${summary.idle_after_seconds}s` } }],
    ["wasteful", { text: "Wasteful", filter: { wasteful: 1 } }],
    ["running", { text: "Running", filter: { running: 1 } }],
    ["all", { text: `All in the ${windowText()}`, filter: { since } }],
  ]);
  const asked = options.get("jobs") ?? "";
  const chosen = lists.has(asked) ? asked : active ? "running" : "all";
  const answer = api.jobs({
    user, outsiders: 1, timelines: 1, limit: JOBS, before, ...lists.get(chosen)?.filter,
  });

  return card("jobs", "Jobs", choice("Jobs", chosen, [...lists].map(([value, { text }]) =>
    ({ value, text, href: hereWith({ jobs: value, before: null }) }))),
  shown(answer, ({ jobs, next_before: next }) => [
    jobs.length === 0 && empty("None."),
    ...jobs.map((job) => jobItem(job, summary)),
    Boolean(before || next) && h("p.more", { "data-key": "pages" },
      before && h("a", { href: hereWith({ before: null }) }, "Latest jobs"),
      next !== null && h("a", { href: hereWith({ jobs: chosen, before: next }) }, "Earlier jobs")),
  ]));
}

/** @param {string} user @param {Summary} summary @param {UserNow | undefined} now */
function userFigures(user, summary, now) {
  const report = api.report(route().since, user).data, row = report?.rows[0];
  const waiters = api.queue().data?.users, waiter = waiters?.find((each) => each.user === user);
  const totals = row ? totalsOf(row) : { idle: report && 0, busy: report && 0, use: null };
  const cost = row?.idle_cost != null && format.money(row.idle_cost, report?.currency);

  return figures(
    figure("Idle now", format.number(now?.idle_gpus ?? 0),
      `of ${format.count(now?.gpus ?? 0, "GPU")} held`, Boolean(now?.idle_gpus) && "idle"),
    figure(`Wasted, ${windowText()}`, format.hours(totals.idle), cost),
    figure(`Used, ${windowText()}`, format.hours(totals.busy),
      totals.use !== null && `${format.percent(totals.use)} of the measured time`),
    figure("GPUs waited for", format.number(waiter ? waiter.gpus : waiters ? 0 : null),
      waiter?.jobs
        ? `${format.count(waiter.jobs, "job")}, for ${format.between(waiter.since, summary.time)}`
        : !waiters && "queue unknown"));
}

/** @param {Summary} summary @returns {import("./parts.js").View} */
export function userView(summary) {
  const user = route().name, now = summary.users.find((each) => each.user === user);
  const heading = h("h1", {}, theirs(user));

  if (!seesAll(summary) && summary.viewer.user !== user) {
    return { title: user, body: [
      h("div.lead", {}, heading), notice("hidden", "note", "This user's figures are private."),
    ] };
  }
  return { title: user, body: [
    h("div.lead", {}, heading, windowChoice()),
    userFigures(user, summary, now),
    tilesCard(summary, user),
    historyCard(user),
    jobsCard(user, summary, Boolean(now?.gpus)),
  ] };
}
