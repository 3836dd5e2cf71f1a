// The API's answers, kept fresh for as long as the view on screen asks for them.

/**
 * @template T
 * @typedef {object} Answer
 * @property {T | null} data the last good answer, which outlasts a failure that may pass
 * @property {string | null} problem why the last request failed
 * @property {number} status of the last request; 0 if there was no reply
 * @property {boolean} [pending] the job or array that was asked for has not started
 */
/** @typedef {Record<string, string | number | false | null | undefined>} Parameters */
/**
 * @typedef {object} Entry
 * @property {Answer<any>} answer
 * @property {number} every seconds between requests
 * @property {number} due
 * @property {string} cause what the answer depends on; it is asked for again when that changes
 * @property {boolean} wanted
 * @property {AbortController | null} request
 */

const LIVE = 5; // seconds between requests for what is happening now
const STORED = 30; // and for sums over the ledger
const LARGE = 1000; // GPUs from which the status is asked for a third as often
const PATIENCE = 3; // times those seconds, before a request is given up

/** @type {Map<string, Entry>} */
const entries = new Map();
export const changes = new EventTarget();

/**
 * "?a=b", leaving out what has no value.
 * @param {Parameters} parameters
 */
export function queryText(parameters) {
  const text = Object.entries(parameters).filter(([, value]) => value)
    .map(([name, value]) => `${name}=${encodeURIComponent(String(value)).replace(/%2C/g, ",")}`)
    .join("&");

  return text && `?${text}`;
}

/** @param {string} path @param {Parameters} query */
export const address = (path, query = {}) => `api/v1/${path}${queryText(query)}`;

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answer<any>>}
 */
async function get(path, signal) {
  let reply;

  try {
    reply = await fetch(address(path), { signal, cache: "no-store", redirect: "manual" });
  } catch {
    return { data: null, problem: "the server does not answer", status: 0 };
  }
  if (reply.type === "opaqueredirect")
    return { data: null, problem: "the login has expired; reload the page", status: 0 };

  const body = await reply.json().catch(() => null);
  if (reply.ok && body) return { data: body, problem: null, status: reply.status };
  return {
    data: null,
    problem: body?.error ?? `the reply, with status ${reply.status}, is not from gputally`,
    status: body?.error ? reply.status : 0,
    pending: body?.pending === true,
  };
}

/** @param {Answer<unknown>} answer */
export const awaited = ({ data, problem }) => data === null && problem === null;

/** @param {string} path @param {Entry} entry */
async function refresh(path, entry) {
  const request = entry.request = new AbortController();
  const timer = setTimeout(() => request.abort(), PATIENCE * entry.every * 1000);
  const answer = await get(path, request.signal);
  const refused = answer.status >= 400 && answer.status < 500;

  clearTimeout(timer);
  entry.answer = { ...answer, data: answer.data ?? (refused ? null : entry.answer.data) };
  // On a shared beat, so that the answers on one screen are of one moment.
  const beat = (answer.problem ? LIVE : entry.every) * 1000;
  entry.due = Math.ceil(performance.now() / beat + 0.2) * beat;
  entry.request = null;
  changes.dispatchEvent(new Event("change"));
}

/**
 * What is known now. `changes` fires when there is more.
 * @param {string} path @param {number} every
 */
function ask(path, every, cause = "") {
  let entry = entries.get(path);

  if (!entry) {
    const answer = { data: null, problem: null, status: 0 };

    entry = { answer, every, due: 0, cause, wanted: true, request: null };
    entries.set(path, entry);
    refresh(path, entry);
  }
  if (entry.cause !== cause && !entry.request) Object.assign(entry, { cause, due: 0 });
  entry.wanted = true;
  return entry.answer;
}

/** Drops the answers that nothing has asked for since the last call. */
export function sweep() {
  for (const [path, entry] of entries) {
    if (!entry.wanted) {
      entry.request?.abort();
      entries.delete(path);
    }
    entry.wanted = false;
  }
}

/** Asks again for what is due. A hidden page asks for nothing. */
export function poll() {
  for (const [path, entry] of entries)
    if (!document.hidden && !entry.request && performance.now() >= entry.due) refresh(path, entry);
}

/** @returns {Answer<Summary>} */
export const summary = () => ask("summary", LIVE);

/** @returns {Answer<Queue>} */
export const queue = () => ask("queue", LIVE);

/** @type {(gpus: number, user?: string) => Answer<Status>} */
export const status = (gpus, user) =>
  ask(`status${queryText({ user })}`, gpus < LARGE ? LIVE : 3 * LIVE);

/** @type {(since: Known<string>, user?: string) => Answer<UserReport>} */
export const report = (since, user) =>
  ask(`report${queryText({ by: "user", since, user })}`, STORED);

/** @type {(query: Parameters) => Answer<Report>} */
export const reportBy = (query) => ask(`report${queryText(query)}`, STORED);

/** @type {(since: string, user?: string) => Answer<Steps>} */
export const history = (since, user) => ask(`history${queryText({ since, user })}`, STORED);

/** @type {(filter: Parameters, cause?: string) => Answer<Jobs>} */
export const jobs = (filter, cause) => ask(`jobs${queryText(filter)}`, STORED, cause);

/** @type {(id: string, key: string | null) => Answer<Job>} */
export const job = (id, key) =>
  ask(`jobs/${encodeURIComponent(id)}${queryText({ key })}`, 2 * LIVE);

/** @type {(job: Job, parameters: Parameters) => string} */
const pathOf = ({ id, key }, parameters) =>
  `jobs/${encodeURIComponent(id ?? "")}${queryText({ key, ...parameters })}`;

/** @type {(job: Job, window: Parameters) => Answer<Job>} */
export const jobPart = (run, window) => ask(pathOf(run, window), run.end ? STORED : 2 * LIVE);

/** @type {(job: Job, window: Parameters) => string} */
export const jobSeriesUrl = (run, window) => address(pathOf(run, { ...window, format: "csv" }));

/** @type {(id: string, query?: Parameters) => Answer<TaskArray>} */
export const array = (id, query = {}) =>
  ask(`arrays/${encodeURIComponent(id)}${queryText(query)}`, STORED);
