// Who is wasting GPUs, and who waits.
import * as api from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { historyCard, longestOf, totalsOf } from "./history.js";
import {
  card, empty, figure, figures, firstOf, notice, seesAll, shown, table, theirs, useBars,
  userLink, windowChoice, windowText,
} from "./parts.js";
import { nodeHref, route } from "./route.js";
import { MOST_MEDIUM, freeAmongFound, tilesCard } from "./tiles.js";

const ROWS = 6; // of each list, until more are asked for
const NAMED_NODES = 4;
const NOT_BOOKED = {
  busy_seconds: null, outsider_busy_seconds: null, idle_seconds: null, billed_idle_seconds: null,
  idle_cost: null,
};

/** @param {Queue | null} queue @returns {Known<Waiter[]>} */
const waitersOf = (queue) => queue?.users?.filter((waiter) => waiter.jobs > 0) ?? null;

/** @param {Waiter[]} waiters */
const gpusWanted = (waiters) => waiters.map((waiter) => waiter.gpus).reduce(format.sum, 0);

/**
 * Who holds the most idle GPUs now, of those who may be named.
 * @param {Summary} summary
 */
const worstOf = ({ users }) => users.find((each) => each.user !== null && each.idle_gpus > 0);

/** @param {Summary} summary */
function wasteSentence(summary) {
  const { gpus } = summary, worst = worstOf(summary);

  if (gpus.total === 0) return ["No GPU has been seen yet."];
  if (gpus.stale + gpus.failed === gpus.total) return ["No GPU is being measured."];
  if (gpus.idle === 0 && !worst) return ["No held GPU is known to be idle."];
  if (!worst) return [h("em", {}, format.count(gpus.idle, "GPU")), " held but idle."];

  const rest = gpus.idle - worst.idle_gpus;
  return [userLink(worst.user), " has held ",
    h("em", {}, format.count(worst.idle_gpus, "GPU"), " idle"),
    ` for ${worst.idle_gpus > 1 ? "up to " : ""}${format.duration(worst.longest_idle_seconds)}`,
    rest > 0 ? `, and others hold ${format.number(rest)}.` : "."];
}

/**
 * A node knows only its own queue, and says nothing of a scheduler's.
 * @param {Queue} queue
 */
const nobodyWaits = ({ scheduler }) =>
  (scheduler === "leases" ? "Nobody waits for a lease." : "Nobody is waiting.");

/** @param {Queue | null} queue */
function waitSentence(queue) {
  const waiters = waitersOf(queue);

  if (!queue || !waiters || queue.stale) return [];
  if (waiters.length === 0) return [" ", nobodyWaits(queue)];

  const [first] = waiters, gpus = format.count(gpusWanted(waiters), "GPU");
  if (waiters.some((waiter) => waiter.user === null)) return [` Jobs wait for ${gpus}.`];
  if (waiters.length === 1) return [" ", userLink(first.user), ` waits for ${gpus}.`];
  return [" ", userLink(first.user),
    ` and ${format.count(waiters.length - 1, "other")} wait for ${gpus}.`];
}

/** @param {Summary} summary @param {Queue | null} queue @param {Status | null} status */
function counts({ gpus, users, idle_after_seconds: idleAfter }, queue, status) {
  const waiters = waitersOf(queue), job = queue?.scheduler === "leases" ? "lease request" : "job";
  const jobs = waiters?.reduce((total, waiter) => total + waiter.jobs, 0);
  const lost = gpus.stale + gpus.failed, measured = gpus.total > lost;
  const shared = users.reduce((total, user) => total + user.idle_gpus, 0) > gpus.idle;
  /** @param {number} value */
  const known = (value) => format.number(measured ? value : null);

  return figures(
    figure("Held but idle", known(gpus.idle),
      `for ${format.hours(idleAfter)} or more${shared ? ", by all who share them" : ""}`,
      gpus.idle > 0 && "idle"),
    gpus.wasteful > 0 &&
      figure("Wasteful", format.number(gpus.wasteful), "hardly used, or stalled", "idle"),
    figure("Held", known(gpus.held + gpus.outsider), `of ${format.count(gpus.total, "GPU")}`),
    figure("Free", known(gpus.free),
      measured && (freeAmongFound(status) || `${format.percent(gpus.free / gpus.total)} of all`)),
    figure("Waited for", format.number(waiters && gpusWanted(waiters)),
      jobs === undefined ? queue && "queue unknown" : `by ${format.count(jobs, job)}`),
    lost > 0 && figure("Not measured", format.number(lost),
      `${format.number(gpus.stale)} stale, ${format.number(gpus.failed)} failed`, "bad"));
}

/** @param {string} adjective @param {NodeState[]} nodes @param {string} time */
function nodesNotice(adjective, nodes, time) {
  const names = nodes.slice(0, NAMED_NODES).map(({ node }) => node).join(", ");

  return nodes.length > 0 && notice(adjective, "bad", h("details", { id: adjective },
    h("summary", {}, h("b", {}, `${format.count(nodes.length, `${adjective} node`)}: `),
      theirs(names), nodes.length > NAMED_NODES && ` and ${nodes.length - NAMED_NODES} more`),
    table(["Node", "Last seen.number", "Problem"], nodes.map(
      ({ node, last_seen: seen, problem }) => ({ key: node, cells: [
        h("a", { href: nodeHref(node) }, theirs(node)),
        seen ? `${format.between(seen, time)} ago` : "never", problem,
      ] })))));
}

/** @param {Summary} summary */
const troubles = ({ role, nodes, problems, time }) => [
  nodesNotice("stale", nodes.filter((node) => node.state === "stale"), time),
  role === "hub" &&
    nodesNotice("troubled", nodes.filter((node) => node.state === "ok" && node.problem), time),
  ...problems.map((problem) => notice(problem, "bad", problem)),
];

/**
 * The first rows, and among them always the user whom the heading names.
 * @param {UserTotals[]} all @param {Summary} summary
 */
function firstRows(all, summary) {
  const [rows, more] = firstOf(all, "users", ROWS), user = worstOf(summary)?.user;

  if (user && !rows.some((row) => row.user === user)) {
    rows.splice(Math.max(rows.length, ROWS) - 1, 1, all.find((row) => row.user === user) ??
      { user, ...NOT_BOOKED });
  }
  return { rows, more };
}

/**
 * In the report's order, which is the worst first.
 * @param {UserReport} report @param {Summary} summary
 */
function ranking(report, summary) {
  const now = new Map(summary.users.map((user) => [user.user, user]));
  const priced = report.rows.some((row) => row.idle_cost != null);
  const { rows, more } = firstRows(report.rows, summary);
  const most = longestOf(rows);
  const none = seesAll(summary) ? "Nobody held a GPU" : "You held no GPU";

  if (rows.length === 0) return empty(`${none} in the ${windowText()}.`);
  return [table(
    ["User", "Wasted.number", "Wasted and used.bars", "Use.number",
      ...priced ? ["Idle cost.number.optional"] : [], "Idle now.number", "For.number"],
    rows.map((row) => {
      const { busy, idle, use } = totalsOf(row), held = now.get(row.user);

      return { key: row.user, cells: [
        userLink(row.user, "Unknown"),
        h("b", {}, format.hours(idle)),
        useBars({ busy, idle }, most),
        format.percent(use),
        ...priced ? [format.money(row.idle_cost, report.currency)] : [],
        held?.gpus ? [h(held.idle_gpus ? "b.flag" : "span", {}, format.number(held.idle_gpus)),
          h("span.muted", {}, ` of ${format.number(held.gpus)}`)]
          : h("span.muted", {}, "none held"),
        Boolean(held?.idle_gpus) && format.duration(held?.longest_idle_seconds),
      ] };
    })), more];
}

/** @param {Summary} summary */
const rankingCard = (summary) => card("ranking", [
  seesAll(summary) ? "Most wasted " : "Your waste ",
  h("small", {}, `GPU time held but idle, ${windowText()}`),
], null, shown(api.report(route().since), (report) => ranking(report, summary)));

/** @param {Queue} queue @param {Summary} summary */
function waiting(queue, summary) {
  const { users, problem } = queue;

  if (!users) return empty(`The queue is unknown${problem ? `: ${problem}` : ""}.`);

  const [rows, more] = firstOf(users, "waiting", ROWS);
  const blocked = users.some((waiter) => waiter.blocked_jobs > 0);
  return [
    problem && notice("queue", "bad", problem),
    rows.length === 0 ? empty(nobodyWaits(queue)) : table(
      ["User", "GPUs.number", "Jobs.number", ...blocked ? ["Blocked.number.optional"] : [],
        "For.number"],
      rows.map((waiter) => ({ key: waiter.user, cells: [
        userLink(waiter.user, "Other users"), h("b", {}, format.number(waiter.gpus)),
        format.number(waiter.jobs), ...blocked ? [format.number(waiter.blocked_jobs)] : [],
        format.between(waiter.since, summary.time),
      ] }))),
    more,
  ];
}

/** @param {Summary} summary @returns {import("./parts.js").View} */
const emptyHub = (summary) => ({ title: summary.name, body: [
  h("div.lead", {}, h("h1", {}, "This hub has no nodes.")),
  troubles(summary),
  card("setup", "Give it your GPU nodes", null,
    h("p", {}, "As root, run ", h("code", {}, "gputally setup node --hub HOST"), " on each, then ",
      h("code", {}, "gputally setup hub"), " on the hub. Or put them in ",
      h("code", {}, "/etc/gputally/gputally.conf"), ", and reload gputally-hub:"),
    h("pre", {}, "[hub]\nnodes = gpu[001-128]"),
    h("p", {}, "With ", h("code", {}, "nodes = auto"), ", it asks the scheduler for them.")),
] });

/** @param {Summary} summary @returns {import("./parts.js").View} */
export function overview(summary) {
  if (summary.nodes.length === 0) return emptyHub(summary);

  const queue = api.queue(), status = api.status(summary.gpus.total);
  const lower = [tilesCard(status, summary), historyCard(summary)];

  return { title: summary.name, body: [
    h("div.lead", {}, h("h1", {}, wasteSentence(summary), waitSentence(queue.data)),
      windowChoice()),
    troubles(summary),
    counts(summary, queue.data, status.data),
    h("div.beside", { "data-key": "lists" },
      rankingCard(summary),
      card("queue", ["Waiting ", h("small", {}, queue.data?.scheduler)], null,
        shown(queue, (data) => waiting(data, summary)))),
    // Thousands of tiles would push the chart out of sight.
    summary.gpus.total > MOST_MEDIUM ? lower.reverse() : lower,
  ] };
}
