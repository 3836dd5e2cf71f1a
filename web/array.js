// An array, an HTCondor cluster or a chain: its totals, how its tasks differ, and the worst ones.
import * as api from "./api.js";
import { h } from "./dom.js";
import { findingName } from "./findings.js";
import * as format from "./format.js";
import { sortedJobs } from "./list.js";
import { card, empty, figure, figures, notice, shown, table, theirs, userLink } from "./parts.js";
import { hereWith, route } from "./route.js";

const MEASURES = /** @type {const} */ ([
  ["utilization", "Use", format.percent], ["run_seconds", "Run time", format.duration],
  ["wait_seconds", "Wait", format.duration], ["peak_memory_bytes", "Peak memory", format.bytes],
]);

/** @param {TaskArray} array */
const arrayFigures = (array) => figures(
  figure("Tasks", format.number(array.tasks), [
    array.running > 0 && `${format.number(array.running)} running`,
    array.pending && `${format.number(array.pending)} more pending`,
    array.runs > array.tasks && `in ${format.number(array.runs)} runs`,
  ].filter(Boolean).join(", ")),
  figure("Billed", format.hours(array.billed_seconds),
    array.cost !== null && format.money(array.cost, array.currency)),
  figure("Use", format.percent(array.utilization), `${format.percent(array.coverage)} measured`),
  figure("Wasted", format.hours(array.billed_idle_seconds), null,
    Boolean(array.billed_idle_seconds) && "idle"),
  figure("Energy", format.energy(array.energy_joules), array.energy_joules !== null &&
    (array.energy_coverage ?? 0) < 0.95 &&
    `for ${format.percent(array.energy_coverage)} of the time`));

/**
 * A line from the least to the most, a box from the tenth percentile to the ninetieth, and a mark
 * at the median.
 * @param {Spread} spread @param {number} top
 */
const range = ({ min, p10, median, p90, max }, top) => h("div.range", { "aria-hidden": "true" },
  [min, p10 - min, median - p10, p90 - median, max - p90].map((length) =>
    h("i", { share: length / (top || 1) })));

/** @param {TaskArray} array */
const spreadTable = ({ spread }) => table(
  ["", "Least.number", "10%.number.optional", "Median.number", "90%.number.optional", "Most.number",
    ".bars"],
  MEASURES.flatMap(([key, label, text]) => {
    const its = spread[key];

    return its ? { key, cells: [
      label, text(its.min), text(its.p10), h("b", {}, text(its.median)), text(its.p90),
      text(its.max), range(its, key === "utilization" ? 1 : its.max),
    ] } : [];
  }));

/** @param {TaskArray} array */
function verdicts({ verdicts: counts, end_reasons: reasons, runs }) {
  const ends = Object.entries(reasons).filter(([reason]) => reason !== "unknown")
    .map(([reason, count]) => `${format.number(count)} ${format.words(reason)}`);

  return [
    table(["Verdict", ".bars", "Runs.number"], Object.entries(counts).sort((a, b) => b[1] - a[1])
      .map(([verdict, count]) => ({ key: verdict, cells: [
        h("a", { href: hereWith({ verdict, finding: null, before: null }) },
          format.sentence(verdict)),
        h("div", {}, h(`i.key.bar.${verdict === "efficient" ? "busy"
          : ["unknown", "too_short"].includes(verdict) ? "unknown" : "idle"}`,
        { share: count / runs })),
        format.number(count),
      ] }))),
    ends.length > 0 && h("p.remark", {}, `Ended: ${ends.join(", ")}.`),
  ];
}

/** @param {TaskArray["findings"][number]} finding */
const findingItem = ({ kind, runs, gpu_seconds: cost, text, task }) => h("li", {},
  h("b", {}, findingName(kind)), h("span.muted", {}, " · ",
    h("a", { href: hereWith({ finding: kind, verdict: null, before: null }) },
      format.count(runs, "run")), cost !== null && ` · ${format.hours(cost)} of GPU time`),
  h("p", {}, h("span.muted", {}, "As in ", theirs(task), ": "), text));

/** @param {TaskArray} array */
function draw(array) {
  const { id, scheduler, scope, user, account, partition, start, end } = array;
  const labels = Object.entries({ scheduler, scope, account, partition })
    .filter(([, value]) => value).map(([name, value]) => theirs(` · ${name} ${value}`));

  return [
    h("div.lead", {}, h("div", {},
      h("h1", {}, "Array ", theirs(id), " ", array.name && h("small", {}, theirs(array.name))),
      h("p", {}, userLink(user, "Unknown user"), h("span.muted", {}, labels)),
      h("p.muted", {}, `From ${format.moment(start)}`, end && ` to ${format.moment(end)}`))),
    array.partial > 0 && notice("partial", "note",
      `Some nodes of ${format.count(array.partial, "run")} are not in these figures.`),
    arrayFigures(array),
    h("div.beside", { "data-key": "spread" },
      card("spread", "How its tasks differ", null, spreadTable(array)),
      card("verdicts", "Verdicts", null, verdicts(array))),
    card("common", "Common findings", null, array.findings.length === 0 ? empty("None.")
      : h("ol.findings", {}, array.findings.map(findingItem))),
    sortedJobs("Tasks", { array: id, scope, user, since: start }),
  ];
}

/** @returns {import("./parts.js").View} */
export function arrayView() {
  const { name, options } = route();
  const answer = api.array(name, { scope: options.get("scope"), user: options.get("user") });

  return { title: `Array ${name}`, body: [
    !answer.data && h("div.lead", {}, h("h1", {}, "Array ", theirs(name))), shown(answer, draw),
  ] };
}
