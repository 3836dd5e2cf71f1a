// Whatever the reader has chosen stands after the "#", so every view has a link, under any prefix.
import { queryText } from "./api.js";

export const WINDOWS = new Map([
  ["1h", "hour"], ["24h", "24 hours"], ["7d", "7 days"], ["30d", "30 days"],
]);
const USUAL_WINDOW = "24h";

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function route() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? ["", "", ""];
  const [view, ...rest] = path.split("/");
  const options = new URLSearchParams(query);

  return {
    path, view, name: decode(rest.join("/")), options,
    since: options.get("since") || USUAL_WINDOW,
  };
}

/**
 * This view, with some options changed.
 * @param {import("./api.js").Parameters} changed
 */
export function hereWith(changed) {
  const { path, options } = route();

  return `#/${path}${queryText({ ...Object.fromEntries(options), ...changed })}`;
}

/** @param {string} user */
export const userHref = (user) =>
  `#/user/${encodeURIComponent(user)}${queryText({ since: route().options.get("since") })}`;

/** @param {string} node */
export const nodeHref = (node) => `#/node/${encodeURIComponent(node)}`;

/** @param {import("./api.js").Parameters} filter */
export const jobsHref = (filter) => `#/jobs${queryText(filter)}`;

/** @param {string} id @param {{scope: Known<string>, user: Known<string>}} whose */
export const arrayHref = (id, { scope, user }) =>
  `#/array/${encodeURIComponent(id)}${queryText({ scope, user })}`;

/**
 * Ids repeat, so the key goes with it. Null for a job that is private.
 * @param {JobName} job
 */
export const jobHref = (job) =>
  (job.id === null ? null : `#/job/${encodeURIComponent(job.id)}${queryText({ key: job.key })}`);
