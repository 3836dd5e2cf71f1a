// One node: its GPUs, and the jobs that ran on it.
import * as api from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { ROWS, jobTable, pages } from "./list.js";
import { card, notice, seesAll, shown, theirs, windowChoice, windowText } from "./parts.js";
import { route } from "./route.js";
import { notFound } from "./search.js";
import { tilesCard } from "./tiles.js";

/** @param {Summary} summary @returns {import("./parts.js").View} */
export function nodeView(summary) {
  const { name: node, options, since } = route();
  const state = summary.nodes.find((each) => each.node === node);

  if (!state) return notFound("node", summary);

  const jobs = api.jobs({ node, since, outsiders: 1, limit: ROWS, before: options.get("before") });
  return { title: node, body: [
    h("div.lead", {}, h("h1", {}, "Node ", theirs(node)), windowChoice()),
    state.problem && notice("node", "bad", state.problem, state.state === "stale" &&
      state.last_seen && ` (last seen ${format.between(state.last_seen, summary.time)} ago)`),
    tilesCard(api.status(summary.gpus.total), summary, { node }),
    card("jobs", [seesAll(summary) ? "Jobs " : "Your jobs ", h("small", {}, windowText())], null,
      shown(jobs, (page) => [jobTable(page.jobs), pages(page.next_before)])),
  ] };
}
