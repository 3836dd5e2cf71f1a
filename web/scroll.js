// Where the page is scrolled to. A view is short until its answers have come, so the browser cannot
// restore a position by itself.
import { route } from "./route.js";

const LISTING = ["before", "verdict", "finding"]; // options that make the card of jobs a new list

/** @type {Map<number, number>} for each entry of the browser's history, where it was left */
const left = new Map();
/** @type {(() => void) | null} puts the view in its place, after each drawing until it is whole */
let place = null;
let shown = route(), entry = mark();

/** The number of the present entry of the browser's history. */
function mark() {
  if (history.state === null) history.replaceState(Math.random(), "");
  return Number(history.state);
}

/** @param {string} selector */
function moveTo(selector) {
  const element = document.querySelector(selector);

  if (!(element instanceof HTMLElement)) return;
  if (selector === "main") scrollTo(0, 0);
  else element.scrollIntoView();
  if (!element.contains(document.activeElement) || selector === "main") {
    element.tabIndex = -1;
    element.focus({ preventScroll: true });
  }
}

/** For when the address has changed, and the view has not yet. */
export function noteMove() {
  const from = shown, stay = scrollY;

  left.set(entry, stay);
  [shown, entry] = [route(), mark()];

  const back = left.get(entry);
  const newList = LISTING.some((name) => shown.options.get(name) !== from.options.get(name));
  if (back === undefined && shown.path === from.path && newList) {
    place = () => moveTo("#jobs");
  } else {
    if (shown.path !== from.path) moveTo("main");
    const top = back ?? (shown.path === from.path ? stay : null);
    place = top === null ? null : () => scrollTo(0, top);
  }
}

/** For after each drawing. A chart takes its height in a microtask, which comes before this one. */
export const keepPlace = () => queueMicrotask(() => {
  place?.();
  if (!document.querySelector(".loading")) place = null;
});

history.scrollRestoration = "manual";
for (const type of ["wheel", "touchmove", "keydown", "pointerdown"])
  addEventListener(type, () => { place = null; }, { passive: true });
