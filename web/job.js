// One job: its verdict and advice, its figures, and timelines for each GPU and for the host.
import * as api from "./api.js";
import { chart, roundUp } from "./chart.js";
import { h } from "./dom.js";
import { findingName } from "./findings.js";
import * as format from "./format.js";
import { ROWS, jobTable } from "./list.js";
import {
  card, empty, figure, figures, firstOf, jobLabel, notice, shown, theirs, userLink,
} from "./parts.js";
import { arrayHref, jobHref, route } from "./route.js";
import { extentText, isZoomed, zoomControls, zoomHref, zoomed } from "./zoom.js";

const TIMELINES = 16; // until more are asked for
const ONE_COLUMN = 4; // GPUs whose timelines stand one above the other
const NAMED_NODES = 4;
const ALL_METERED = 0.95; // of its time; energy is read only twice a minute
const LEAST_WATTS = 300; // at the top of a chart, so that an idle GPU's power looks low
const UNJUDGED = ["unknown", "too_short"];

/** @type {api.Answer<Job> | null} */
let lastAnswer = null;

/**
 * Low use is rounded down, so that 59.5% is not shown as the 60% that it did not reach.
 * @param {Job} job @param {Known<number>} share
 */
export const use = (job, share) => format.percent(
  job.part_verdict === "low_use" && share !== null && share > 0.01
    ? Math.floor(share * 100 + 1e-9) / 100 : share);

/**
 * A link to when it happened, with some time on either side.
 * @param {Job} job @param {string} kind
 */
function spanLink(job, kind) {
  const spans = job.gpus.flatMap((gpu) => gpu.finding_spans).filter((span) => span.kind === kind);
  const from = Math.min(...spans.map(({ start }) => format.epoch(start)));
  const to = Math.max(...spans.map(({ end }) => format.epoch(end))), margin = (to - from) / 4;

  return spans.length > 0 && to - from < job.elapsed_seconds / 2 && [" · ", h("a.to-timelines", {
    href: zoomHref(job, Math.floor(from - margin), Math.ceil(to + margin)),
  }, "Zoom to it")];
}

/** @param {Job} job @param {Finding} finding */
const findingItem = (job, { kind, text, gpu_seconds: cost }) => h("li", {},
  h("b", {}, findingName(kind)),
  h("span.muted", {}, cost !== null && ` · ${format.duration(cost)} of GPU time`,
    spanLink(job, kind)),
  h("p", {}, text.split("`").map((words, i) => (i % 2 ? h("code", {}, words) : words))));

/** @param {Job} job @param {boolean} listed Its findings follow, so the first is not repeated. */
export function verdict(job, listed = false) {
  const judged = job.partial ? job.part_verdict ?? job.verdict : job.verdict;
  const tone = judged === "efficient" ? "good" : UNJUDGED.includes(judged) ? "plain" : "poor";

  return h(`p.verdict.${tone}`, {},
    h("b", {}, job.partial && "This part: ", judged.replace(/_/g, " ")),
    !listed && h("span", {}, job.advice));
}

/**
 * When and where it ran.
 * @param {Job} job @param {Summary} summary
 */
export function whereabouts(job, summary) {
  const nodes = job.node_names, idle = job.state === "running" &&
    (job.idle_for_seconds ?? -1) >= summary.idle_after_seconds;
  const wasteful = job.wasteful && !(idle && job.wasteful === "idle");

  return [
    // Its verdict is of the same moment as these seconds, which the clock is not.
    `${job.end ? "Ran" : "Running"} for ${format.duration(Math.floor(job.elapsed_seconds))}, from `,
    job.end ? format.period(format.epoch(job.start), format.epoch(job.end),
      job.elapsed_seconds < 600) : format.moment(job.start), ", on ",
    theirs(nodes.length > NAMED_NODES ? `${nodes.length} nodes` : nodes.join(", ")),
    Boolean(job.suspended_seconds) && `; suspended for ${format.duration(job.suspended_seconds)}`,
    job.end_reason === "policy"
      ? "; stopped by policy: after a warning, it still did too little work on its GPUs, and " +
        "another user was waiting for a GPU"
      : job.end_reason && `; ended: ${job.end_reason.replace(/_/g, " ")}`,
    idle && " ", idle && h("b.flag", {}, `Idle for ${format.duration(job.idle_for_seconds)}`),
    wasteful && " ", wasteful && h("b.flag", {}, format.waste(job.wasteful)),
    job.stale && " ", job.stale && h("b.flag.bad", {}, "Stale"),
  ];
}

/** @param {Timeline} values */
const peak = (values) => (values.some((value) => value !== null)
  ? Math.max(...values.map((value) => value ?? 0)) : null);

/** @param {Timeline} values */
function mean(values) {
  const known = values.flatMap((value) => value ?? []);

  return known.length ? known.reduce((sum, value) => sum + value) / known.length : null;
}

/** @param {(value: Known<number>) => string} text @param {Known<number>} full */
const outOf = (text, full) => (/** @type {Known<number>} */ value) =>
  text(value) + (full && value !== null ? ` of ${text(full)}` : "");

/** @param {Job} job */
const timeAxis = (job) =>
  ({ start: format.epoch(job.timeline_start), step: job.timeline_step_seconds });

/** @param {Job} job @param {JobGpu} gpu */
const spansInView = (job, gpu) => gpu.finding_spans
  .filter(({ start, end }) => start < job.timeline_end && end > job.timeline_start)
  .map(({ kind, start, end }) =>
    ({ from: format.epoch(start), to: format.epoch(end), label: findingName(kind) }));

/**
 * @param {Job} job @param {JobGpu} gpu @param {number} height
 * @param {import("./chart.js").Model["zoom"]} [zoom] on the job's own page
 */
export function timeline(job, gpu, height, zoom) {
  const label = `${gpu.node} ${format.gpu(gpu)}`, whole = !zoom || !isZoomed();
  const mostPower = roundUp(Math.max(LEAST_WATTS,
    ...job.gpus.map((each) => peak(each.power_watts_timeline) ?? 0)));
  const unheld = !gpu.held && gpu.allocated_seconds === 0;
  const memory = outOf(format.bytes, gpu.memory_total_bytes);

  return h("div.timeline", { "data-key": `${gpu.node}/${gpu.uuid}` },
    h("h3", {}, theirs(label), " ", h("small", {}, unheld
      ? `not held, but busy for ${format.duration(gpu.unheld_busy_seconds)}` : gpu.name,
    gpu.sm_activity != null && ` · SMs ${format.percent(gpu.sm_activity)}` +
      ` · tensor cores ${format.percent(gpu.tensor_activity)}`)),
    gpu.utilization_timeline.length === 0 ? empty("Nothing has been measured yet.") : chart({
      label: `Utilization, memory and power of ${label}`, ...timeAxis(job), height, top: 1,
      axis: format.percent, rightAxis: (share) => format.watts(share * mostPower),
      spans: spansInView(job, gpu), zoom,
      series: [{
        label: "Utilization", look: "busy", values: gpu.utilization_timeline, text: format.percent,
        overall: whole ? use(job, gpu.utilization) : format.percent(mean(gpu.utilization_timeline)),
      }, {
        label: "Memory", look: "memory", values: gpu.memory_bytes_timeline, text: memory,
        overall: memory(whole ? gpu.peak_memory_bytes : peak(gpu.memory_bytes_timeline)),
        full: gpu.memory_total_bytes ?? (peak(gpu.memory_bytes_timeline) || 1),
      }, {
        label: "Power", look: "power", values: gpu.power_watts_timeline, text: format.watts,
        overall: format.watts(peak(gpu.power_watts_timeline)), full: mostPower,
      }],
    }));
}

/**
 * @param {Job} job with the timelines of its whole life, which set the scales
 * @param {Job} part @param {number} height @param {import("./chart.js").Model["zoom"]} zoom
 */
function hostTimeline(job, part, height, zoom) {
  const cores = part.cpu_cores_timeline, bytes = part.host_memory_bytes_timeline;
  const highest = Math.max(peak(cores) ?? 0, peak(job.cpu_cores_timeline) ?? 0);
  const top = Math.max(job.cpus ?? 1, Math.ceil(highest - 0.1));
  const needed = peak([job.host_memory_peak_bytes, peak(bytes)]);
  const full = Math.max(job.host_memory_allocated_bytes ?? 0, needed ?? 0);
  const coresText = outOf(format.number, job.cpus), spread = job.node_names.length > 1;
  const bytesText = outOf(format.bytes, job.host_memory_allocated_bytes);
  /** @type {import("./chart.js").Series[]} */
  const series = [{
    label: "Cores in use", look: "busy", values: cores, text: coresText,
    overall: coresText(isZoomed() ? mean(cores) : job.cpu_cores_used),
  }];

  if (peak(job.cpu_cores_timeline) === null) return null;
  if (needed) {
    series.push({
      label: "Host memory", look: "memory", values: bytes, text: bytesText, full,
      overall: bytesText(isZoomed() ? peak(bytes) : needed),
    });
  }
  return h("div.timeline.host", { "data-key": "host" },
    h("h3", {}, needed ? "CPU and host memory " : "CPU ", spread && h("small", {},
      `cores of all its nodes${needed ? ", memory of the fullest" : ""}`)),
    chart({
      label: needed ? "Cores in use and host memory" : "Cores in use", ...timeAxis(part), height,
      top, axis: format.number, series, zoom,
      // An empty axis keeps its times under those of the GPUs.
      rightAxis: (value) => (!needed ? "" : value ? format.bytes((value / top) * full) : "0"),
    }));
}

/** @param {Job} job */
function timelinesCard(job) {
  const { part, waiting, problem } = zoomed(job), few = job.gpus.length <= ONE_COLUMN;
  const [gpus, more] = firstOf(part.gpus, "gpus", TIMELINES), height = few ? 130 : 120;
  /** @type {(from: number, to: number) => void} */
  const zoom = (from, to) => {
    location.hash = zoomHref(job, from, to);
  };

  return card("timelines", ["Timelines ", h("small", {}, extentText(job, part))],
    zoomControls(job, part),
    problem && notice("problem", "bad", `That time cannot be shown: ${problem}.`),
    gpus.length === 0 && empty("It held no GPU."),
    h(`div.timelines${few ? ".few" : ""}`, { "aria-busy": String(waiting) },
      gpus.map((gpu) => timeline(part, gpu, height, zoom)), hostTimeline(job, part, height, zoom)),
    more,
    h("p.hint", {}, "Legends give mean use, and peak memory and power. ",
      "To zoom, drag across a chart",
      h("span.by-keys", {}, ", or select with Shift and the arrow keys and press Enter"), "."));
}

/** @param {Job} job @param {JobEvent} event */
function eventItem(job, { time, kind, job: other, user, text, node, ...place }) {
  const gpu = [format.gpu(place), job.node_names.length > 1 && [" on ", theirs(node)]].flat();
  const who = userLink(user ?? null), which = other && theirs(` (${other})`);
  const sentence = {
    intruder: [who, which, " came on to its ", ...gpu],
    intrusion: ["It came on to ", ...gpu, ", held by ", who, which],
  }[kind] ?? [...gpu, ` ${text}`];

  return h("li", {}, h("span.muted", {}, format.moment(time), " "), sentence);
}

/** @param {Job} job */
function memoryNote({ gpus, peak_memory_bytes: most }) {
  const capacity = gpus.find((gpu) => gpu.peak_memory_bytes === most)?.memory_total_bytes;

  return [capacity && `of ${format.bytes(capacity)}`, gpus.length > 1 && "fullest GPU"]
    .filter(Boolean).join(", ");
}

/** @param {Job} job */
const energyNote = ({ energy_joules: joules, energy_coverage: metered }) =>
  joules !== null && metered !== null && metered < ALL_METERED &&
  `for only the ${format.percent(metered)} of the time that was metered`;

/** @param {Job} job */
const jobFigures = (job) => figures(
  figure("Use", use(job, job.utilization),
    `of ${format.count(job.gpus.filter((gpu) => gpu.held || gpu.allocated_seconds).length, "GPU")}`
    + (job.video_seconds ? `, and ${format.hours(job.video_seconds)} of video work` : "")),
  figure("Wasted", format.hours(job.idle_seconds),
    `of ${format.hours(job.allocated_seconds)} held`),
  figure("Peak memory", format.bytes(job.peak_memory_bytes), memoryNote(job)),
  job.host_memory_peak_bytes != null && figure("Host memory",
    format.bytes(job.host_memory_peak_bytes), job.host_memory_allocated_bytes
      ? `of ${format.bytes(job.host_memory_allocated_bytes)} allocated`
      : "at its peak"),
  figure("Energy", format.energy(job.energy_joules), energyNote(job)),
  job.cost !== null && figure("Cost", format.money(job.cost, job.currency),
    `for ${format.hours(job.billed_seconds)} billed`),
  figure("Measured", format.percent(job.coverage), job.method === "sampled"
    ? `sampled, ± ${format.hours(job.sampling_error_seconds)}` : job.method));

/**
 * A scheduler uses an id again for a requeued job, and when its numbers wrap.
 * @param {Job} job
 */
function otherRuns(job) {
  const answer = api.jobs({ id: route().name, outsiders: 1, limit: ROWS });
  const others = answer.data?.jobs.filter(({ key }) => key !== job.key) ?? [];
  const later = others.length > 0 && others[0].start > job.start && others[0];

  return {
    hint: h("p", {}, `This id has ${format.count(job.other_runs ?? 0, "other run")}, `,
      "listed at the end of this page. ",
      later && h("a", { href: jobHref(later) }, "Go to the latest one")),
    list: card("runs", "Other runs with this id", null, shown(answer, () => jobTable(others))),
  };
}

/** @param {Job} job */
const arrayLink = (job) => job.array !== null && (job.array_tasks ?? 0) > 1 && h("p", {},
  `One of ${format.count(job.array_tasks ?? 0, "task")} of `,
  h("a", { href: arrayHref(job.array, job) }, "array ", theirs(job.array)), ".");

/** @param {Job} job @param {Summary} summary */
function draw(job, summary) {
  const runs = job.other_runs ? otherRuns(job) : null;
  const labels = Object.entries({
    scheduler: job.scheduler, scope: job.scope, account: job.account, partition: job.partition,
  }).filter(([, value]) => value).map(([name, value]) => theirs(` · ${name} ${value}`));

  return [
    h("div.lead", {}, h("div", {},
      h("h1", {}, theirs(jobLabel(job)), " ", job.name && h("small", {}, theirs(job.name))),
      h("p", {}, userLink(job.user, "Unknown user"), h("span.muted", {}, labels)),
      h("p.muted", {}, whereabouts(job, summary)), arrayLink(job), runs?.hint)),
    job.stale && notice("stale", "bad", "A node of this job does not answer, so these figures end ",
      "when it was last seen."),
    job.partial && notice("partial", "note", "Some of this job's nodes are not in these figures."),
    card("advice", "Verdict", null, verdict(job, Boolean(job.findings?.length)),
      job.findings?.length
        ? h("ol.findings", {}, job.findings.map((finding) => findingItem(job, finding))) : null),
    jobFigures(job),
    timelinesCard(job),
    job.events.length > 0 && card("events", "Events", null,
      h("ul", {}, job.events.map((event) => eventItem(job, event)))),
    runs?.list,
  ];
}

/** @param {Summary} summary @returns {import("./parts.js").View} */
export function jobView(summary) {
  const { name, options } = route(), key = options.get("key");
  let answer = api.job(name, key);

  // A zoom adds the key to the link, and the page must not go blank for that.
  if (api.awaited(answer) && key !== null && key === String(lastAnswer?.data?.key))
    answer = lastAnswer ?? answer;
  lastAnswer = answer;

  return { title: `Job ${answer.data?.alias ?? name}`, body: [
    !answer.data && h("div.lead", {}, h("h1", {}, "Job ", theirs(name))),
    shown(answer, (job) => draw(job, summary)),
  ] };
}
