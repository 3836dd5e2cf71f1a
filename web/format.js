// Figures as people read them. Whatever is unknown is a dash.

export const UNKNOWN = "–";

/**
 * @param {(value: number) => string} format
 * @returns {(value: Known<number> | undefined) => string}
 */
const ifKnown = (format) => (value) => (value == null ? UNKNOWN : format(value));

/**
 * Three figures at most before rounding to a whole number.
 * @param {number} value
 */
function rounded(value) {
  const digits = value < 1 ? 2 : value < 100 ? 1 : 0;

  return value.toLocaleString("en", { maximumFractionDigits: digits });
}

export const number = ifKnown(rounded);
export const watts = ifKnown((value) => `${Math.round(value)} W`);

export const percent = ifKnown((share) =>
  (share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`));

export const bytes = ifKnown((value) =>
  (value < 2 ** 30 ? `${Math.round(value / 2 ** 20)} MiB` : `${rounded(value / 2 ** 30)} GiB`));

export const energy = ifKnown((joules) =>
  (joules < 3.6e6 ? `${rounded(joules / 3600)} Wh` : `${rounded(joules / 3.6e6)} kWh`));

/** @param {Known<number>} amount @param {Known<string>} [currency] */
export function money(amount, currency) {
  if (amount == null) return UNKNOWN;

  const digits = amount < 100 ? 2 : 0;
  const style = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return `${amount.toLocaleString("en", style)} ${currency ?? ""}`.trim();
}

/** Money as on a bill. */
export const amount = ifKnown((value) =>
  value.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 }));

/** A sum of GPU time, which is never given in days. */
export const hours = ifKnown((seconds) => {
  if (seconds === 0 || seconds >= 3600) return `${rounded(seconds / 3600)} h`;
  return seconds >= 60 ? `${rounded(seconds / 60)} min` : `${rounded(seconds)} s`;
});

/** A length of time, as the command line writes it. */
export const duration = ifKnown((value) => {
  const seconds = Math.max(Math.round(value), 0);
  /** @type {(unit: number, name: string, part: number, partName: string) => string} */
  const pair = (unit, name, part, partName) => Math.floor(seconds / unit) + name +
    String(Math.floor((seconds % unit) / part)).padStart(2, "0") + partName;

  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return pair(60, "m", 1, "s");
  return seconds < 86400 ? pair(3600, "h", 60, "m") : pair(86400, "d", 3600, "h");
});

/**
 * Seconds since the epoch.
 * @param {string} time RFC 3339
 */
export const epoch = (time) => Date.parse(time) / 1000;

/**
 * From one time to another.
 * @param {Known<string>} from @param {string} to
 */
export const between = (from, to) => duration(from ? epoch(to) - epoch(from) : null);

const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const DATE = new Intl.DateTimeFormat("en", { dateStyle: "medium" });
const MINUTE = new Intl.DateTimeFormat("en", { timeStyle: "short", hourCycle: "h23" });
const SECOND = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

/** In the reader's time zone, as are the next four. It has no year, and is for an axis. */
export const day = ifKnown((seconds) => DAY.format(seconds * 1000));
export const date = ifKnown((seconds) => DATE.format(seconds * 1000));
export const minute = ifKnown((seconds) => MINUTE.format(seconds * 1000));
export const second = ifKnown((seconds) => SECOND.format(seconds * 1000));
/** @param {string} time RFC 3339 */
export const moment = (time) => `${date(epoch(time))}, ${minute(epoch(time))}`;

/**
 * From one time to another, with the date again only if it differs.
 * @param {number} from @param {number} to @param {boolean} [exact] to the second
 */
export function period(from, to, exact = false) {
  const time = exact ? second : minute;

  return `${date(from)}, ${time(from)} to ${date(to) === date(from) ? "" : `${date(to)}, `}${
    time(to)}`;
}

/**
 * A MIG instance's number follows its GPU's.
 * @param {Place} place
 */
export const gpu = ({ index, instance }) =>
  `GPU ${index ?? UNKNOWN}${instance == null ? "" : `:${instance}`}`;

/** @param {string} name such as "never_used" */
export const words = (name) => name.replace(/[_-]/g, " ");
/** @param {string} name */
export const sentence = (name) => capital(words(name));
/** @param {string} text */
export const capital = (text) => text.replace(/^./, (first) => first.toUpperCase());

/** @param {Known<string>} name of a GPU's model */
export const model = (name) => name?.replace(/^(NVIDIA|AMD) /, "") ?? "unknown model";

/** @param {Known<number>} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/**
 * Jobs' time and outsiders' time together. Unknown if either is and the other adds nothing.
 * @param {Known<number>} a @param {Known<number>} b
 */
export const sum = (a, b) => (a === null || b === null ? a || b || null : a + b);

/** @param {Known<string> | undefined} way a `wasteful` field */
export const waste = (way) => `Wasteful: ${way?.replace("_", " ")}`;
