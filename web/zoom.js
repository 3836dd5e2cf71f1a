// The part of a job's life that its timelines show. It is `from` and `to` in the link.
import * as api from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { hereWith, route } from "./route.js";

const LEAST_STEPS = 4; // in view, below which nothing finer is kept

/** @type {Job | null} */
let lastShown = null;

/** @param {number} seconds */
const stamp = (seconds) =>
  new Date(Math.round(seconds * 1000)).toISOString().replace(".000Z", "Z");

/** @param {Job} job @returns {[number, number]} */
const extent = (job) => [format.epoch(job.timeline_start), format.epoch(job.timeline_end)];

/**
 * A timeline leaves out a sliver of a last step.
 * @param {Job} job @returns {[number, number]}
 */
function life(job) {
  const [first, last] = extent(job);

  return [first, Math.max(last, first + job.elapsed_seconds)];
}

function chosen() {
  const { options } = route();

  return { since: options.get("from"), until: options.get("to") };
}

export const isZoomed = () => Boolean(chosen().since || chosen().until);

/**
 * The job with the timelines that the link asks for. Until those come, the last ones stay.
 * @param {Job} job
 */
export function zoomed(job) {
  const answer = isZoomed() ? api.jobPart(job, chosen()) : null;
  const waiting = answer !== null && !answer.data && !answer.problem;

  if (!waiting || lastShown?.key !== job.key) lastShown = answer?.data ?? job;
  return { part: lastShown, waiting, problem: answer?.problem ?? null };
}

/**
 * The link to that time, moved so that it lies within the job's life. It names the run, since a
 * later one with the same id has other times.
 * @param {Job} job @param {number} from @param {number} to
 */
export function zoomHref(job, from, to) {
  const [first, last] = life(job), start = Math.max(Math.min(from, last - (to - from)), first);
  const whole = to - from >= extent(job)[1] - first;

  return hereWith({
    key: job.key, from: !whole && stamp(start), to: !whole && stamp(start + to - from),
  });
}

/** @param {Job} job @param {Job} part */
export function zoomControls(job, part) {
  const [from, to] = extent(part), [first, last] = life(job), span = to - from;
  const step = part.timeline_step_seconds, inside = isZoomed();
  /** @type {(name: string, label: string, text: string, href: string | false) => HTMLElement} */
  const link = (name, label, text, href) => h("a", {
    href, "data-key": name, title: label, "aria-label": label, role: "link", tabindex: 0,
    "aria-disabled": !href && "true",
  }, text);
  const half = step * Math.ceil(span / step / 2), quarter = step * Math.floor(span / step / 4);

  return h("nav.zoom", { "aria-label": "Zoom" },
    link("earlier", "Earlier", "←",
      inside && from > first && zoomHref(job, from - half, to - half)),
    link("in", "Zoom in", "+",
      span > LEAST_STEPS * step && zoomHref(job, from + quarter, to - quarter)),
    link("out", "Zoom out", "−", inside && zoomHref(job, from - half, to + half)),
    link("later", "Later", "→", inside && to < last && zoomHref(job, from + half, to + half)),
    link("whole", "Whole job", "Whole job", inside && hereWith({ from: null, to: null })),
    h("a", {
      href: api.jobSeriesUrl(job, chosen()), download: `job-${job.id}.csv`, "data-key": "csv",
      title: "Download the series of this time",
    }, "CSV"));
}

/** @param {Job} job @param {Job} part */
export function extentText(job, part) {
  const [from, to] = extent(part), step = part.timeline_step_seconds;
  const length = step < 1 ? `${step}s` : format.duration(step).replace(/00[smh]$/, "");

  return `${part === job ? "The whole job" : format.period(from, to, step < 60)}, in steps of ${
    length}`;
}

// A finding's link changes the timelines, which may be off the screen.
document.addEventListener("click", ({ target }) => {
  if (target instanceof HTMLElement && target.matches("a.to-timelines"))
    document.querySelector("#timelines")?.scrollIntoView();
});
