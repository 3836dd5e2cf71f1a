// One user: what they hold, what they wasted, and their jobs.
import * as api from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { historyCard, totalsOf } from "./history.js";
import { timeline, use, verdict, whereabouts } from "./job.js";
import { pages } from "./list.js";
import {
  card, choice, empty, figure, figures, firstOf, jobLink, loading, notice, seesAll, shown, theirs,
  windowChoice, windowText,
} from "./parts.js";
import { hereWith, jobHref, route } from "./route.js";
import { knowsUser, notFound } from "./search.js";
import { kindOf, tilesCard } from "./tiles.js";

/** @typedef {import("./api.js").Answer<Status>} Held */

const JOBS = 10; // on a page
const TIMELINES = 8; // of each; the rest are on the job's own page

/**
 * The user's GPUs, each with only their own tenants. The figures, the tiles and the lists of what
 * is idle all come from this one answer, so that they agree.
 * @param {string} user @param {Summary} summary @returns {Held}
 */
function heldBy(user, summary) {
  const answer = api.status(summary.gpus.total, user);
  // On a private site, some of the viewer's jobs may have a uid in place of the name.
  const isOwn = (/** @type {Tenant} */ job) => (seesAll(summary) ? job.user === user : job.user);

  return { ...answer, data: answer.data && { gpus: answer.data.gpus.map((gpu) => ({
    ...gpu, tenants: gpu.tenants.filter(isOwn), others: gpu.tenants.filter((job) => !isOwn(job)),
  })) } };
}

/** @param {Gpu[]} gpus @param {import("./tiles.js").Kind} kind @param {Summary} summary */
const ofKind = (gpus, kind, summary) =>
  gpus.filter((gpu) => kindOf(gpu, summary.idle_after_seconds) === kind);

/** @param {Job} job @param {Summary} summary @param {string | false} [flag] */
function jobItem(job, summary, flag) {
  return h("article.job", { "data-key": job.key },
    h("h3", {}, jobLink(job), " ", job.name && h("small", {}, theirs(job.name))),
    h("p.muted", {}, `${use(job, job.utilization)} use of `,
      `${format.count(job.gpus.length, "GPU")}. `, whereabouts(job, summary),
      flag && [" ", h("b.flag", {}, flag)]),
    verdict(job),
    h("div.timelines", {}, job.gpus.slice(0, TIMELINES).map((gpu) => timeline(job, gpu, 96))),
    job.gpus.length > TIMELINES &&
      h("p.more", {}, h("a", { href: jobHref(job) }, `Show all ${job.gpus.length} GPUs`)));
}

/**
 * The jobs on the tiles of one kind.
 * @param {Gpu[]} gpus @param {"idle" | "wasteful"} kind @param {Summary} summary
 */
function jobsOnTiles(gpus, kind, summary) {
  const tenants = ofKind(gpus, kind, summary).flatMap((gpu) => gpu.tenants);
  const [jobs, more] = firstOf([...new Map(tenants.map((job) => [jobHref(job), job])).values()],
    "listed", JOBS);

  return [jobs.length === 0 && empty("None."), ...jobs.flatMap((tenant) => {
    const count = tenants.filter((other) => jobHref(other) === jobHref(tenant)).length;

    return shown(api.job(tenant.id ?? "", tenant.key ? String(tenant.key) : null), (job) =>
      jobItem(job, summary,
        count < job.gpus.length && `${count} of its ${job.gpus.length} GPUs ${kind}`));
  }), more];
}

/** @param {string} user @param {Summary} summary @param {Held} held @param {boolean} active */
function jobsCard(user, summary, held, active) {
  const { options, since } = route(), asked = options.get("jobs") ?? "";
  const lists = new Map([["idle", "Idle now"], ["wasteful", "Wasteful"], ["running", "Running"],
    ["all", `All in the ${windowText()}`]]);
  const chosen = lists.has(asked) ? asked : active ? "running" : "all";
  const onTiles = String(held.data?.gpus.flatMap((gpu) => gpu.tenants.map(jobHref)));
  const filter = {
    user, outsiders: 1, timelines: 1, limit: JOBS, before: options.get("before"),
    ...chosen === "all" ? { since } : { running: 1 },
  };

  return card("jobs", "Jobs", choice("Jobs", chosen, [...lists].map(([value, text]) =>
    ({ value, text, href: hereWith({ jobs: value, before: null }) }))),
  chosen === "idle" || chosen === "wasteful"
    ? shown(held, ({ gpus }) => jobsOnTiles(gpus, chosen, summary))
    : shown(api.jobs(filter, onTiles), ({ jobs, next_before: next }) => [
      jobs.length === 0 && empty("None."), ...jobs.map((job) => jobItem(job, summary)),
      pages(next, { jobs: chosen }),
    ]));
}

/** @param {string} user @param {Summary} summary @param {Gpu[] | undefined} gpus */
function userFigures(user, summary, gpus) {
  const report = api.report(route().since, user).data, idleCost = report?.rows[0]?.idle_cost;
  // The chart's own answer comes first: another may be of another moment.
  const rows = (api.history(route().since, user).data ?? report)?.rows;
  const totals = rows && totalsOf(...rows), idle = gpus && ofKind(gpus, "idle", summary).length;
  const waiters = api.queue().data?.users, waiter = waiters?.find((each) => each.user === user);

  return figures(
    figure("Idle now", format.number(idle), `of ${format.count(gpus?.length ?? null, "GPU")} held`,
      Boolean(idle) && "idle"),
    figure(`Wasted, ${windowText()}`, format.hours(totals?.idle),
      idleCost != null && format.money(idleCost, report?.currency)),
    figure(`Used, ${windowText()}`, format.hours(totals?.busy),
      totals?.use != null && `${format.percent(totals.use)} of the measured time`),
    figure("GPUs waited for", format.number(waiter ? waiter.gpus : waiters ? 0 : null),
      waiter?.jobs
        ? `${format.count(waiter.jobs, "job")}, for ${format.between(waiter.since, summary.time)}`
        : !waiters && "queue unknown"));
}

/** @param {Summary} summary @returns {import("./parts.js").View} */
export function userView(summary) {
  const user = route().name, heading = h("h1", {}, theirs(user));

  if (!seesAll(summary) && summary.viewer.user !== user) {
    return { title: user, body: [
      h("div.lead", {}, heading), notice("hidden", "note", "This user's figures are private."),
    ] };
  }
  const known = knowsUser(user, summary), held = heldBy(user, summary);
  const queued = api.queue().data?.users?.some((each) => each.user === user);

  if (api.awaited(known)) return { title: user, body: [loading()] };
  if (known.data === false && !queued) return notFound("GPU user", summary);
  return { title: user, body: [
    h("div.lead", {}, heading, windowChoice()),
    userFigures(user, summary, held.data?.gpus),
    tilesCard(held, summary, { user }),
    historyCard(summary, user),
    jobsCard(user, summary, held, summary.users.some((each) => each.user === user && each.gpus)),
  ] };
}
