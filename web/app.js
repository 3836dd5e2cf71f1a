// The frame around the views: which one is on screen, the header, the theme and outages.
import * as api from "./api.js";
import { arrayView } from "./array.js";
import { h, patch } from "./dom.js";
import * as format from "./format.js";
import { jobView } from "./job.js";
import { jobsView } from "./list.js";
import { nodeView } from "./node.js";
import { overview } from "./overview.js";
import { loading, notice, seesAll, theirs, userLink } from "./parts.js";
import { reportsView } from "./reports.js";
import { hereWith, route } from "./route.js";
import { keepPlace, noteMove } from "./scroll.js";
import { searchView } from "./search.js";
import { userView } from "./user.js";

const THEME_KEY = "gputally-theme";
const UNIDENTIFIED = 401;
const systemDark = matchMedia("(prefers-color-scheme: dark)");

/** @param {string} selector */
const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const main = part("main");
let drawing = false;

/** @param {Summary} summary @returns {import("./parts.js").View} */
function currentView(summary) {
  const { view, name } = route();

  if (view === "") return overview(summary);
  if (view === "user" && name) return userView(summary);
  if (view === "job" && name) return jobView(summary);
  if (view === "reports") return reportsView(summary);
  if (view === "jobs") return jobsView();
  if (view === "array" && name) return arrayView();
  if (view === "node" && name) return nodeView(summary);
  if (view === "search" && name) return searchView(summary);
  return { title: "No such page", body: [h("div.lead", {},
    h("h1", {}, "No such page. Go to ", h("a", { href: "#/" }, "the overview"), "."))] };
}

/**
 * A page that has been open across an upgrade may not understand an answer.
 * @param {Summary} summary @returns {import("./parts.js").View}
 */
function viewOrFault(summary) {
  try {
    return currentView(summary);
  } catch (error) {
    console.error(error);
    return { title: "Fault", body: [
      h("div.lead", {}, h("h1", {}, "This view cannot be drawn. Try reloading the page.")),
      notice("fault", "bad", String(error)),
    ] };
  }
}

/** @param {Summary} summary */
const privacyNotice = (summary) => !seesAll(summary) && notice("private", "note",
  h("b", {}, "Private. "), "You are ", userLink(summary.viewer.user),
  ". Other users' names and jobs are hidden.");

/** @param {Summary} summary */
function drawFrame({ role, name, nodes, version, time, viewer }) {
  patch(part("#place"), theirs(name), role === "hub" && ` · ${format.count(nodes.length, "node")}`);
  patch(part("#views"), [["", "Overview"], ["reports", "Reports"]].map(([view, text]) =>
    h("a", { href: `#/${view}`, "aria-current": view === route().view && "page" }, text)));
  patch(part("footer"), `gputally ${version} · as of ${format.second(format.epoch(time))}`,
    viewer.user && [" · signed in as ", userLink(viewer.user), viewer.admin && ", an admin"]);
}

function draw() {
  const { data: summary, problem, status } = api.summary(), { path } = route();
  const outage = problem !== null && status !== UNIDENTIFIED;

  drawing = false;
  patch(part("#outage"), outage && notice("outage", "bad", h("b", {}, `No figures: ${problem}. `),
    summary && `What is shown is from ${format.moment(summary.time)}. `, "Trying again."));
  main.classList.toggle("outdated", outage);
  if (summary) {
    const { title, body } = viewOrFault(summary);

    document.title = `${title} · gputally`;
    drawFrame(summary);
    patch(main, h("div.view", { "data-key": path }, privacyNotice(summary), ...body));
  } else if (status === UNIDENTIFIED) {
    patch(main, h("div.lead", {}, h("div", {}, h("h1", {}, "This site is private."),
      h("p", {}, "Open this page through the site's login, or use gputally top."),
      h("p", {}, h("small", {}, `The server says: ${problem}.`)))));
  } else {
    patch(main, !problem && loading());
  }
  api.sweep();
  keepPlace();
}

/** Answers come in bursts, and one drawing serves them all. */
function drawSoon() {
  if (!drawing) setTimeout(draw, 30);
  drawing = true;
}

/**
 * The reader's own choice, which is dropped when it is the system's. Storage may be forbidden.
 * @param {string} [chosen]
 */
function setTheme(chosen) {
  const system = systemDark.matches ? "dark" : "light";
  let theme = chosen ?? system;

  try {
    if (chosen === system) localStorage.removeItem(THEME_KEY);
    else if (chosen) localStorage.setItem(THEME_KEY, chosen);
    theme = localStorage.getItem(THEME_KEY) ?? system;
  } catch {
    // The choice then lasts as long as the page.
  }
  document.documentElement.dataset.theme = theme;
  part("#theme").setAttribute("aria-pressed", String(theme === "dark"));
  draw();
}

/** @param {Event} event */
function search(event) {
  const input = /** @type {HTMLInputElement} */ (part("#search input")), text = input.value.trim();

  event.preventDefault();
  if (text) location.hash = `#/search/${encodeURIComponent(text)}`;
  input.value = "";
}

part("#search").addEventListener("submit", search);
part("#theme").addEventListener("click", () =>
  setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark"));
main.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement) || !target.dataset.option) return;
  history.replaceState(history.state, "", hereWith({ [target.dataset.option]: target.value }));
  drawSoon();
});
systemDark.addEventListener("change", () => setTheme());
addEventListener("hashchange", () => {
  noteMove();
  draw();
});
api.changes.addEventListener("change", drawSoon);
document.addEventListener("visibilitychange", api.poll);
setInterval(api.poll, 1000);
setTheme();
