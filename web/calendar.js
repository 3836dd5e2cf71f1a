// The server's calendar, by which the books are kept. A day is text, such as "2026-11-30", so the
// browser's zone cannot move it.

const DAY = 86400e3;

/** @param {Intl.DateTimeFormatOptions} parts */
function writer(parts) {
  const style = new Intl.DateTimeFormat("en", { ...parts, timeZone: "UTC" });

  return (/** @type {string} */ day) => style.format(Date.parse(day));
}

const shortDay = writer({ month: "short", day: "numeric" });
const longDay = writer({ dateStyle: "medium" });
const shortMonth = writer({ month: "short", year: "numeric" });
const longMonth = writer({ month: "long", year: "numeric" });

/** @param {number} milliseconds */
const dayOf = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 10);

/** @param {string} text */
export const isDay = (text) =>
  /^[12]\d{3}-\d\d-\d\d$/.test(text) && Date.parse(text) >= 0 && dayOf(Date.parse(text)) === text;

/** @param {string} day @param {number} days */
export const addDays = (day, days) => dayOf(Date.parse(day) + days * DAY);

/** @param {string} month such as "2026-11" @param {number} months */
export function addMonths(month, months) {
  const date = new Date(month);

  return dayOf(date.setUTCMonth(date.getUTCMonth() + months)).slice(0, 7);
}

/** @param {string} first @param {string} last */
export const daysBetween = (first, last) => (Date.parse(last) - Date.parse(first)) / DAY;

/** @param {Summary} summary */
export const today = ({ time, utc_offset_seconds: offset }) =>
  dayOf(Date.parse(time) + offset * 1000);

/**
 * The day that begins nearest to a time, so a change to summer time since then does not matter.
 * @param {string} time RFC 3339 @param {Summary} summary
 */
export const dayFrom = (time, summary) =>
  dayOf(Date.parse(time) + summary.utc_offset_seconds * 1000 + DAY / 2);

/** For each kind of step: the one that has a day, the next one, and its names. */
export const STEPS = {
  day: {
    of: (/** @type {string} */ day) => day,
    next: (/** @type {string} */ day) => addDays(day, 1),
    names: (/** @type {string} */ day) => ({ short: shortDay(day), long: longDay(day) }),
  },
  week: {
    of: (/** @type {string} */ day) => addDays(day, -((new Date(day).getUTCDay() + 6) % 7)),
    next: (/** @type {string} */ day) => addDays(day, 7),
    names: (/** @type {string} */ day) =>
      ({ short: shortDay(day), long: `Week of ${longDay(day)}` }),
  },
  month: {
    of: (/** @type {string} */ day) => day.slice(0, 7),
    next: (/** @type {string} */ month) => addMonths(month, 1),
    names: (/** @type {string} */ month) => ({ short: shortMonth(month), long: longMonth(month) }),
  },
};

/**
 * Words for a reader whose days are not the server's.
 * @param {Summary} summary
 */
export function zoneNote({ time, utc_offset_seconds: offset }) {
  const size = new Date(Math.abs(offset) * 1000).toISOString().slice(11, 16);

  if (offset === -60 * new Date(time).getTimezoneOffset()) return "";
  return ` · days are the server's, UTC${offset ? (offset < 0 ? "−" : "+") + size : ""}`;
}
