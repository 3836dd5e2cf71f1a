// What the words in the search box name. If that is one thing, its page takes this one's place.
import * as api from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { ROWS, jobTable } from "./list.js";
import { loading, card, notice, seesAll, theirs } from "./parts.js";
import { arrayHref, jobHref, nodeHref, route, userHref } from "./route.js";

const SUGGESTIONS = 6;
const NO_MATCH = [400, 403, 404]; // it cannot be such a name; it is private; it is unknown

/**
 * The letters to add, drop or change, to make one text into another.
 * @param {string} from @param {string} to
 */
function distance(from, to) {
  let above = [...Array(to.length + 1).keys()];

  for (let i = 0; i < from.length; i++) {
    const row = [i + 1];

    for (let j = 0; j < to.length; j++)
      row.push(Math.min(row[j] + 1, above[j + 1] + 1, above[j] + Number(from[i] !== to[j])));
    above = row;
  }
  return above[to.length];
}

/** @param {string} text @param {Summary} summary @param {UserReport | null} report */
function suggestions(text, summary, report) {
  const users = new Set([...summary.users, ...report?.rows ?? []].map(({ user }) => user));
  const wanted = text.toLowerCase().slice(0, 128), most = wanted.length > 3 ? 2 : 1;

  return [
    ...[...users].flatMap((name) => (name ? [{ name, href: userHref(name) }] : [])),
    ...summary.nodes.map(({ node }) => ({ name: node, href: nodeHref(node) })),
  ].map((each) => ({ ...each, far: distance(wanted, each.name.toLowerCase()) }))
    .filter(({ name, far }) => far <= most || name.toLowerCase().includes(wanted))
    .sort((a, b) => a.far - b.far).slice(0, SUGGESTIONS)
    .map(({ name, href }, i) => [i > 0 && ", ", h("a", { href }, theirs(name))]).flat();
}

/**
 * @param {string} what was looked for @param {Summary} summary
 * @returns {import("./parts.js").View}
 */
export function notFound(what, summary) {
  const { name } = route(), report = api.report("30d");
  const alike = suggestions(name, summary, report.data);

  return { title: "Not found", body: [
    h("div.lead", {}, h("div", {}, h("h1", {}, `No ${what} “`, theirs(name), "” is on record."),
      h("p.muted", {}, seesAll(summary) ? "A job is recorded once it has started with a GPU."
        : "Only your own jobs were searched."),
      alike.length > 0 && h("p", { id: "alike" }, "Did you mean ", alike, "?"))),
    api.awaited(report) && loading(),
  ] };
}

/**
 * Whether the user has ever been on a GPU, or waits for one.
 * @param {string} user @param {Summary} summary @returns {import("./api.js").Answer<boolean>}
 */
export function knowsUser(user, summary) {
  if (summary.users.some((each) => each.user === user))
    return { data: true, problem: null, status: 200 };

  const jobs = api.jobs({ user, outsiders: 1, limit: 1 });
  if (jobs.data?.jobs.length !== 0) return { ...jobs, data: jobs.data && true };

  // Sums outlast the jobs that they are of.
  const sums = api.report(null, user);
  return { ...sums, data: sums.data && sums.data.rows.length > 0 };
}

/** @param {string} key @param {string} title @param {Job[]} jobs */
const found = (key, title, jobs = []) => jobs.length > 0 && card(key,
  [`${title} `, h("small", {}, jobs.length < ROWS ? "latest first" : `the latest ${ROWS}`)], null,
  jobTable(jobs));

/** @param {Summary} summary @returns {import("./parts.js").View} */
export function searchView(summary) {
  const { name } = route(), title = `Search for ${name}`;
  const runs = api.jobs({ id: name, outsiders: 1, limit: ROWS }), array = api.array(name);
  const whole = array.data?.id === name && array.data;
  const pending = array.pending && array.problem;
  // Slurm's last task has the array's own id.
  const jobs = runs.data?.jobs.filter((job) => !whole || job.array !== name) ?? [];

  if (api.awaited(runs) || api.awaited(array)) return { title, body: [loading()] };

  // These two may read all of the books, so an id that is known spares them.
  const isId = jobs.length > 0 || whole || pending;
  const user = isId ? null : knowsUser(name, summary);
  const pages = [
    { what: "Array", href: whole && arrayHref(name, whole) },
    { what: "User", href: user?.data && userHref(name) },
    { what: "Node", href: summary.nodes.some(({ node }) => node === name) && nodeHref(name) },
  ].flatMap(({ what, href }) => (href ? [{ what, href }] : []));
  const [first, second] = [...pages.map(({ href }) => href), ...jobs.map(jobHref)];
  const named = first || !user || api.awaited(user) ? null : api.jobs({ name, limit: ROWS });
  const answers = [runs, array, user, named].flatMap((answer) => answer ?? []);
  const failed = answers.find(({ problem, status }) => problem && !NO_MATCH.includes(status));

  if (answers.some(api.awaited)) return { title, body: [loading()] };
  if (!second && !failed && !pending && !named?.data?.jobs.length) {
    if (!first) return notFound("job, array, user or node", summary);
    location.replace(first);
    return { title, body: [loading()] };
  }
  return { title, body: [
    h("div.lead", {}, h("h1", {}, "Search for “", theirs(name), "”")),
    failed && notice("problem", "bad", `The search is not complete: ${failed.problem}.`),
    pending && notice("pending", "note", format.capital(pending), "."),
    ...pages.map(({ what, href }) =>
      notice(what, "note", h("a", { href }, `${what} `, theirs(name)))),
    found("runs", "Jobs with this id", jobs),
    found("named", "Jobs of this name", named?.data?.jobs),
  ] };
}
