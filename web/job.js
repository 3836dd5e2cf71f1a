// One job: its verdict and advice, its figures, and a timeline for each GPU.
import * as api from "./api.js";
import { chart, roundUp } from "./chart.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import {
  card, empty, figure, figures, firstOf, jobLabel, notice, shown, theirs, userLink,
} from "./parts.js";
import { route } from "./route.js";

const TIMELINES = 16; // until more are asked for
const NAMED_NODES = 4;
const LEAST_WATTS = 300; // at the top of a chart, so that an idle GPU's power looks low
const UNJUDGED = ["unknown", "too_short"];

/**
 * Low use is rounded down, so that 59.5% is not shown as the 60% that it did not reach.
 * @param {Job} job @param {Known<number>} share
 */
export const use = (job, share) => format.percent(
  job.part_verdict === "low_use" && share !== null && share > 0.01
    ? Math.floor(share * 100 + 1e-9) / 100 : share);

/** @param {Finding} finding */
const findingItem = ({ kind, text, gpu_seconds: cost }) => h("li", {},
  h("b", {}, kind.replace(/_/g, " ")),
  cost !== null && h("span.muted", {}, ` · ${format.duration(cost)} of GPU time`),
  h("p", {}, text));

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
    `${job.end ? "Ran" : "Running"} for ${format.between(job.start, job.end ?? summary.time)}, `,
    `from ${format.moment(job.start)}${job.end ? ` to ${format.moment(job.end)}` : ""}, on `,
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

/** @param {Job} job @param {JobGpu} gpu @param {number} height */
export function timeline(job, gpu, height) {
  const label = `${gpu.node} ${format.gpu(gpu)}`;
  const mostPower = roundUp(Math.max(LEAST_WATTS,
    ...job.gpus.map((each) => peak(each.power_watts_timeline) ?? 0)));
  const unheld = !gpu.held && gpu.allocated_seconds === 0;

  return h("div.timeline", { "data-key": `${gpu.node}/${gpu.uuid}` },
    h("h3", {}, theirs(label), " ", h("small", {}, unheld
      ? `not held, but busy for ${format.duration(gpu.unheld_busy_seconds)}` : gpu.name,
    gpu.sm_activity != null && ` · SMs ${format.percent(gpu.sm_activity)}` +
      ` · tensor cores ${format.percent(gpu.tensor_activity)}`)),
    gpu.utilization_timeline.length === 0 ? empty("Nothing has been measured yet.") : chart({
      label: `Utilization, memory and power of ${label}`, start: format.epoch(job.start),
      step: job.timeline_step_seconds, height, top: 1, axis: format.percent,
      rightAxis: (share) => format.watts(share * mostPower),
      series: [{
        label: "Utilization", look: "busy", values: gpu.utilization_timeline, text: format.percent,
        overall: use(job, gpu.utilization),
      }, {
        label: "Memory", look: "memory", values: gpu.memory_bytes_timeline, text: format.bytes,
        overall: format.bytes(gpu.peak_memory_bytes),
        full: gpu.memory_total_bytes ?? (peak(gpu.memory_bytes_timeline) || 1),
      }, {
        label: "Power", look: "power", values: gpu.power_watts_timeline, text: format.watts,
        overall: format.watts(peak(gpu.power_watts_timeline)), full: mostPower,
      }],
    }));
}

/** @param {Job} job */
function cpuCard(job) {
  const values = job.cpu_cores_timeline, most = peak(values);

  return most !== null && card("cpu", "CPU", null, chart({
    label: "Cores in use", start: format.epoch(job.start), step: job.timeline_step_seconds,
    height: 110, top: Math.max(job.cpus ?? 1, Math.ceil(most - 0.1)), axis: format.number,
    series: [{
      label: "Cores in use", look: "busy", values, text: format.number,
      overall: format.number(job.cpu_cores_used) + (job.cpus ? ` of ${job.cpus}` : ""),
    }],
  }));
}

/** @param {JobEvent} event */
function eventItem({ time, kind, job, user, text, ...place }) {
  const gpu = format.gpu(place), who = userLink(user ?? null);
  const which = job && theirs(` (${job})`);
  const sentence = {
    intruder: [who, which, ` came on to its ${gpu}`],
    intrusion: [`It came on to ${gpu}, held by `, who, which],
  }[kind] ?? [`${gpu} ${text}`];

  return h("li", {}, h("span.muted", {}, format.moment(time), " "), sentence);
}

/** @param {Job} job */
const jobFigures = (job) => figures(
  figure("Use", use(job, job.utilization), `of ${format.count(job.gpus.length, "GPU")}`
    + (job.video_seconds ? `, and ${format.hours(job.video_seconds)} of video work` : "")),
  figure("Wasted", format.hours(job.idle_seconds),
    `of ${format.hours(job.allocated_seconds)} held`),
  figure("Peak memory", format.bytes(job.peak_memory_bytes), "on any one GPU"),
  job.host_memory_peak_bytes != null && figure("Host memory",
    format.bytes(job.host_memory_peak_bytes),
    `of ${format.bytes(job.host_memory_allocated_bytes)}, without page cache`),
  figure("Energy", format.energy(job.energy_joules)),
  figure("Measured", format.percent(job.coverage), job.method === "sampled"
    ? `sampled, ± ${format.hours(job.sampling_error_seconds)}` : job.method));

/** @param {Job} job @param {Summary} summary */
function draw(job, summary) {
  const [gpus, more] = firstOf(job.gpus, "gpus", TIMELINES);
  const labels = Object.entries({
    scheduler: job.scheduler, scope: job.scope, account: job.account, partition: job.partition,
  }).filter(([, value]) => value).map(([name, value]) => theirs(` · ${name} ${value}`));

  return [
    h("div.lead", {}, h("div", {},
      h("h1", {}, theirs(jobLabel(job)), " ", job.name && h("small", {}, theirs(job.name))),
      h("p", {}, userLink(job.user, "Unknown user"), h("span.muted", {}, labels)),
      h("p.muted", {}, whereabouts(job, summary)))),
    job.stale && notice("stale", "bad", "A node of this job does not answer, so these figures end ",
      "when it was last seen."),
    job.partial && notice("partial", "note", "Some of this job's nodes are not in these figures."),
    card("advice", "Verdict", null, verdict(job, Boolean(job.findings?.length)),
      job.findings?.length ? h("ol.findings", {}, job.findings.map(findingItem)) : null),
    jobFigures(job),
    card("timelines", ["Timelines ", h("small", {}, "with mean utilization, and the peaks")], null,
      gpus.length ? h("div.timelines", {}, gpus.map((gpu) => timeline(job, gpu, 150)))
        : empty("It held no GPU."), more),
    cpuCard(job),
    job.events.length > 0 && card("events", "Events", null, h("ul", {}, job.events.map(eventItem))),
  ];
}

/** @param {Summary} summary @returns {import("./parts.js").View} */
export function jobView(summary) {
  const { name, options } = route(), answer = api.job(name, options.get("key"));

  return { title: `Job ${answer.data?.alias ?? name}`, body: [
    !answer.data && h("div.lead", {}, h("h1", {}, "Job ", theirs(name))),
    shown(answer, (job) => draw(job, summary)),
  ] };
}
