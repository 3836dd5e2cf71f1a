// Kinds of finding, with what they cost many jobs.
import { h } from "./dom.js";
import * as format from "./format.js";
import { empty, table } from "./parts.js";

/** @typedef {{kind: string, jobs: Known<number>, gpu_seconds: Known<number>}} Tally */

const NAMES = new Map(Object.entries({
  idle_start: "Idle at the start", idle_end: "Idle at the end", unused_gpus: "Unused GPUs",
  hang: "Hung", cpu_phases: "Long CPU phases", bursts: "Work in bursts", cpu_bound: "CPU-bound",
  waiting_on_io: "Waiting on I/O", tiny_kernels: "Tiny kernels", lagging_gpu: "A lagging GPU",
  co_tenant: "Another user's work", throttled: "Throttled", suspended: "Suspended",
  outside_process: "A process outside the job", oversized_gpu: "Too large a GPU",
  oversized_host_memory: "Too much host memory", oversized_cpus: "Too many cores",
  unexplained: "Low use, cause unknown",
}));

/** @param {string} kind */
export const findingName = (kind) => NAMES.get(kind) ?? kind;

/** @param {Tally[]} kinds @param {(kind: string) => string} jobsHref */
export function findingsTable(kinds, jobsHref) {
  const most = Math.max(1, ...kinds.map((each) => each.gpu_seconds ?? 0));

  return kinds.length === 0 ? empty("None.") : table(
    ["Finding", ".bars", "GPU time.number", "Jobs.number"],
    kinds.map(({ kind, jobs, gpu_seconds: cost }) => ({ key: kind, cells: [
      h("a", { href: jobsHref(kind) }, findingName(kind)),
      h("div", {}, h("i.key.bar.idle", { share: (cost ?? 0) / most })),
      h("b", {}, format.hours(cost)), format.number(jobs),
    ] })));
}
