// The books of a period: its totals, its course, what findings cost, and a table by any keys.
import * as api from "./api.js";
import { STEPS, addDays, daysBetween, today, zoneNote } from "./calendar.js";
import { h } from "./dom.js";
import { findingsTable } from "./findings.js";
import * as format from "./format.js";
import { longestOf, totalsOf, useChart, worked } from "./history.js";
import {
  card, empty, figure, figures, firstOf, notice, seesAll, shown, table, theirs, useBars,
} from "./parts.js";
import {
  KEYS, faultOf, keyLinks, periodText, question, questionForm, windowOf,
} from "./question.js";
import { hereWith, jobsHref, nodeHref } from "./route.js";

/** @typedef {import("./question.js").Question} Question */
/** @typedef {import("./dom.js").Child} Child */
/** @typedef {[heading: string, cell: (row: ReportRow) => Child]} Column */

const ROWS = 35; // until more are asked for
const MOST_BARS = 400;
const STEP_DAYS = /** @type {const} */ ([["day", 1], ["week", 7], ["month", 28]]);

/**
 * The days that the chart spans. A bound far in the future adds nothing.
 * @param {Question} asked @param {Summary} summary
 */
function spanOf({ first, last }, summary) {
  const latest = last ? [last, addDays(today(summary), 366)].sort()[0] : today(summary);

  return { first, last: latest, days: first ? daysBetween(first, latest) + 1 : Infinity };
}

/**
 * That of the grouping, if it has one that can be drawn.
 * @param {Question} asked @param {Summary} summary
 */
function stepOf(asked, summary) {
  const { days } = spanOf(asked, summary);
  const own = STEP_DAYS.find(([step, size]) => asked.by.includes(step) && days / size <= MOST_BARS);

  return own?.[0] ?? (days <= 100 ? "day" : days < 365 ? "week" : "month");
}

/** @param {ReportRow | undefined} row */
const splitOf = (row) => (row ? {
  ...worked(row),
  unknown: (row.allocated_seconds - row.suspended_seconds) * (1 - (row.coverage ?? 1)),
} : { busy: 0, idle: 0, unknown: 0 });

/**
 * @param {Report} report by one kind of step @param {ReportRow} total
 * @param {Question} asked @param {Summary} summary
 */
function course(report, total, asked, summary) {
  const step = stepOf(asked, summary), { of, next, names } = STEPS[step];
  const { first, last } = spanOf(asked, summary), keys = [];
  const rows = new Map(report.rows.map((row) => [row[step] ?? "", row]));

  for (let key = first ? of(first) : report.rows[0]?.[step]; key && key <= last; key = next(key))
    keys.push(key);
  return useChart(keys.map((key) => splitOf(rows.get(key))), {
    label: `GPU time used and wasted by the ${step}`, start: 0, step: 1, names: keys.map(names),
  }, splitOf(total)) ?? empty("No GPU was held.");
}

/** @param {ReportRow} total @param {Known<string>} currency */
function totalFigures(total, currency) {
  const { busy, idle, use } = totalsOf(total);

  return figures(
    figure("Billed", format.hours(total.billed_seconds), `for ${format.count(total.jobs, "job")}`),
    total.cost !== null && figure("Cost", format.amount(total.cost), currency),
    figure("Used", format.hours(busy), use !== null && `${format.percent(use)} use`),
    figure("Wasted", format.hours(idle),
      total.idle_cost !== null && format.money(total.idle_cost, currency), Boolean(idle) && "idle"),
    total.wait_median_seconds !== null && figure("Median wait",
      format.duration(total.wait_median_seconds),
      `95% within ${format.duration(total.wait_p95_seconds)}`));
}

/** @param {ReportRow} total @param {Question} asked */
function findings(total, asked) {
  const { findings: costs, finding_jobs: jobs, fits_smaller_gpu_seconds: fits } = total;

  if (!costs) return empty("These jobs' findings are not known.");
  return [
    findingsTable([...new Set(Object.keys({ ...costs, ...jobs }))].map((kind) =>
      ({ kind, jobs: jobs?.[kind] ?? null, gpu_seconds: costs[kind] ?? null })),
    (finding) => jobsHref({ finding, ...asked.filters, ...windowOf(asked) })),
    Boolean(fits) && h("p.remark", {}, `${format.hours(fits)} would fit a smaller GPU.`),
  ];
}

/**
 * A name leads to the same report of that name alone.
 * @param {ReportRow} row @param {string} key
 */
function keyCell(row, key) {
  const value = row[/** @type {ReportKey} */ (key)];

  if (key === "gpu") return [theirs(row.node ?? ""), ` ${format.gpu(row)}`];
  if (!value) return h("span.muted", {}, key === "user" || key === "model" ? "unknown" : "none");
  if (key === "day" || key === "week" || key === "month") return STEPS[key].names(value).long;
  if (key === "model") return format.model(value);
  if (key === "qos") return theirs(value);
  return h("a", { href: key === "node" ? nodeHref(value)
    : hereWith({ [key]: value, by: key === "user" ? "day" : "user" }) }, theirs(value));
}

/** @param {Report} report @returns {(Column | false)[]} */
function holderColumns({ rows, total }) {
  const most = longestOf(rows), waits = total.wait_median_seconds !== null;

  return [
    ["Jobs.number.optional", (row) => format.number(row.jobs)],
    ["Billed.number", (row) => format.hours(row.billed_seconds)],
    ["Wasted.number", (row) => format.hours(totalsOf(row).idle)],
    ["Wasted and used.bars", (row) => row !== total && useBars(totalsOf(row), most)],
    ["Use.number.optional", (row) => format.percent(totalsOf(row).use)],
    waits && ["Median wait.number.optional", (row) => format.duration(row.wait_median_seconds)],
    waits && ["95% within.number.optional", (row) => format.duration(row.wait_p95_seconds)],
    ["Energy.number.optional", (row) => format.energy(row.energy_joules)],
  ];
}

/** @type {Column[]} of the GPUs themselves, held or not */
const DEVICE_COLUMNS = [
  ["Elapsed.number.optional", (row) => format.hours(row.elapsed_seconds)],
  ["Billed.number", (row) => format.hours(row.billed_seconds)],
  ["Busy.number.optional", (row) => format.hours(row.busy_seconds)],
  ["Idle or free.number", (row) => format.hours(row.idle_seconds)],
  ["Use.number.optional", (row) => format.percent(row.utilization)],
  ["Energy.number.optional", (row) => format.energy(row.energy_joules)],
];

/** @param {Report} report */
function rowsTable(report) {
  const { total, currency } = report, by = report.by.split(",");
  const ofDevices = report.priced === "elapsed", unit = currency ? `, ${currency}` : "";
  const priced = report.rows.some((row) => row.cost !== null);
  const [rows, more] = firstOf(report.rows, "rows", ROWS);
  /** @type {(Column | false)[]} */
  const wanted = [
    ...ofDevices ? DEVICE_COLUMNS : holderColumns(report),
    priced && ofDevices &&
      [`Cost of elapsed time${unit}.number.optional`, (row) => format.amount(row.cost)],
    priced && [`${ofDevices ? "Billed cost" : "Cost"}${unit}.number`,
      (row) => h("b", {}, format.amount(ofDevices ? row.billed_cost : row.cost))],
  ];
  const columns = wanted.flatMap((column) => (column ? [column] : []));
  const numbers = (/** @type {ReportRow} */ row) => columns.map(([, cell]) => cell(row));

  return rows.length === 0 ? empty("No GPU was held.") : [h("div.wide", {}, table(
    [...by.map((key) => `${KEYS.get(key)}.label`), ...columns.map(([heading]) => heading)],
    [...rows.map((row, i) =>
      ({ key: String(i), cells: [...by.map((key) => keyCell(row, key)), ...numbers(row)] })),
    { key: "total", cells: [...by.map((_, i) => !i && "Total"), ...numbers(total)] }])), more];
}

/** @param {Question} asked @param {Summary} summary */
function heading(asked, summary) {
  const filters = Object.entries(asked.filters).filter(([, value]) => value);

  return h("h1", {}, periodText(asked), " ", h("small", {}, !seesAll(summary) && "your jobs ",
    filters.map(([name, value], i) => theirs(`${i ? " · " : ""}${name} ${value}`))));
}

/** @param {Summary} summary @returns {import("./parts.js").View} */
export function reportsView(summary) {
  const asked = question(summary), fault = faultOf(asked), form = questionForm(asked, summary);

  if (fault) {
    return { title: "Reports", body: [
      h("div.lead", {}, h("h1", {}, "Reports")), form, notice("fault", "bad", fault),
    ] };
  }
  const scope = { ...asked.period ? { period: asked.period } : windowOf(asked), ...asked.filters };
  const query = { by: asked.by.join(","), ...scope }, step = stepOf(asked, summary);
  const grouped = api.reportBy(query), steps = api.reportBy({ by: step, ...scope });
  // Each total on the screen is from one answer, unless the table's is of the devices.
  const whole = grouped.data && grouped.data.priced !== "elapsed" ? grouped : steps;
  const nothing = whole.data?.rows.length === 0;
  const refused = !steps.data && steps.problem && steps.problem === grouped.problem;
  const name = ["gputally", asked.first, asked.last, ...asked.by].filter(Boolean).join("_");

  return { title: `Report, ${periodText(asked)}`, body: [
    h("div.lead", {}, heading(asked, summary), grouped.data && h("a.button", {
      id: "csv", href: api.address("report", { ...query, format: "csv" }), download: `${name}.csv`,
    }, "Download CSV")),
    form,
    nothing ? notice("nothing", "note", "No job held a GPU in this period",
      Object.values(asked.filters).some(Boolean) && " with these filters. Names must be exact", ".")
      : whole.data && totalFigures(whole.data.total, whole.data.currency),
    !nothing && !refused &&
      h("div.beside", { "data-key": "charts" },
        card("course", ["Used and wasted ",
          h("small", {}, `GPU time by the ${step}`, zoneNote(summary))], null,
        shown(steps, (report) => course(report, (whole.data ?? report).total, asked, summary))),
        card("findings", "What findings cost", null,
          shown(whole, (report) => findings(report.total, asked)))),
    card("rows", "Group by", keyLinks(asked), shown(grouped, rowsTable)),
  ] };
}
