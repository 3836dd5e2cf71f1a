// GPU time used and wasted, step by step.
import * as api from "./api.js";
import { STEPS, dayFrom, zoneNote } from "./calendar.js";
import { chart, roundUp } from "./chart.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { card, empty, shown, windowText } from "./parts.js";
import { route } from "./route.js";

/** @typedef {{busy: Known<number>, idle: Known<number>, unknown: Known<number>}} Split */

const DAY = 86400;
const STEP_NAMES = new Map([[60, "minute"], [3600, "hour"], [DAY, "day"]]);
const LABELS = { busy: "Used", idle: "Wasted", unknown: "Held, use unknown" };

/**
 * GPU time, in jobs and outside them. Idle time counts as it is billed, so jobs that share a GPU
 * cannot waste more than that GPU.
 * @param {Worked} row
 */
export const worked = (row) => ({
  busy: format.sum(row.busy_seconds, row.outsider_busy_seconds), idle: row.billed_idle_seconds,
});

/**
 * Their sums, and the share of the measured time that was used.
 * @param {Worked[]} rows
 */
export function totalsOf(...rows) {
  const busy = rows.map((row) => worked(row).busy).reduce(format.sum, 0);
  const idle = rows.map((row) => worked(row).idle).reduce(format.sum, 0);
  const measured = rows.reduce((total, row) =>
    total + (row.idle_seconds ?? 0) + (row.outsider_idle_seconds ?? 0), busy ?? 0);

  return { busy, idle, use: measured ? (busy ?? 0) / measured : null };
}

/**
 * The length of the longest of these rows' bars.
 * @param {Worked[]} rows
 */
export const longestOf = (rows) => rows.map(worked).reduce(
  (most, { busy, idle }) => Math.max(most, (busy ?? 0) + (idle ?? 0)), 1);

/**
 * Null if there is no time to draw.
 * @param {Split[]} steps
 * @param {Pick<import("./chart.js").Model, "label" | "start" | "step" | "names">} axis
 * @param {Split} [total] for the legend, in place of the steps' sums
 */
export function useChart(steps, axis, total) {
  const most = Math.max(0, ...steps.map(({ busy, idle, unknown }) =>
    (busy ?? 0) + (idle ?? 0) + (unknown ?? 0)));
  const unit = [3600, 60].find((seconds) => most > seconds) ?? 1;
  const series = /** @type {const} */ (["busy", "idle", "unknown"]).map((look) => {
    const values = steps.map((step) => step[look]);
    const overall = format.hours(total ? total[look] : values.reduce(format.sum, 0));

    return { label: LABELS[look], look, values, text: format.hours, overall };
  });

  return most === 0 ? null : chart({
    ...axis, height: 190, series, stacked: true, top: roundUp(most / unit) * unit,
    axis: (seconds) => (!seconds ? "0"
      : most < 1e4 * 3600 ? format.hours(seconds) : `${format.number(seconds / 3600e3)}k h`),
  });
}

/** @param {Steps} steps @param {Summary} summary */
function draw({ rows, step_seconds: step }, summary) {
  const label = `GPU time used and wasted in the ${windowText()}`;
  const splits = rows.map((row) => ({ ...worked(row), unknown: row.unknown_seconds }));

  return rows.length > 0 && useChart(splits, step < DAY
    ? { label, start: format.epoch(rows[0].start), step }
    : { label, start: 0, step: 1,
      names: rows.map((row) => STEPS.day.names(dayFrom(row.start, summary))) }) ||
    empty(`No GPU was held in the ${windowText()}.`);
}

/** @param {Summary} summary @param {string} [user] */
export function historyCard(summary, user) {
  const answer = api.history(route().since, user);
  const step = STEP_NAMES.get(answer.data?.step_seconds ?? 0);

  return card("history", ["Used and wasted ", h("small", {}, step && `GPU time by the ${step}, `,
    windowText(), step === "day" && zoneNote(summary))], null,
  shown(answer, (steps) => draw(steps, summary)));
}
