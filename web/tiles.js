// A tile for every GPU. The whole grid is one tab stop, and the arrow keys move within it.
import * as api from "./api.js";
import { Widget, h, patch } from "./dom.js";
import * as format from "./format.js";
import { card, choice, empty, jobLabel, jobLink, shown, theirs, userLink } from "./parts.js";
import { hereWith, jobHref, route } from "./route.js";

/** @typedef {"idle" | "wasteful" | "busy" | "unknown" | "free" | "stale" | "failed"} Kind */
/** @typedef {{gpus: Gpu[], idleAfter: number, show: string, find: string}} Model */

const KINDS = {
  idle: "Held but idle", wasteful: "Wasteful", busy: "In use", unknown: "Held, use unknown",
  free: "Free", stale: "Stale", failed: "Failed",
};
const MOST_LARGE = 16; // GPUs, for each size of tile
export const MOST_MEDIUM = 192;
const NAME_ROOM = 8; // characters of a node's name over small tiles

/**
 * For how long nobody on it has worked.
 * @param {Gpu} gpu
 */
function idleSeconds({ tenants }) {
  const times = tenants.map((tenant) => tenant.idle_seconds ?? -1);

  return times.length ? Math.min(...times) : -1;
}

/**
 * In what way its holders waste it, if they all do. Where nobody holds it, all who are on it count.
 * @param {Gpu} gpu
 */
function wasteOf({ state, tenants }) {
  const ways = tenants.filter(({ holds }) => holds || state !== "held").map((job) => job.wasteful);

  return ways.every(Boolean) ? ways[0] : null;
}

/** @param {Gpu} gpu @param {number} idleAfter @returns {Kind} */
function kindOf(gpu, idleAfter) {
  if (gpu.state !== "held" && gpu.state !== "outsider") return gpu.state;
  if (idleSeconds(gpu) >= idleAfter) return "idle";
  if (wasteOf(gpu)) return "wasteful";
  return gpu.utilization === null ? "unknown" : "busy";
}

/** @param {Gpu} gpu @param {Model} model */
function matches(gpu, { idleAfter, show, find }) {
  const names = gpu.tenants.flatMap((job) => [job.user, job.id, job.alias]);

  return (!show || show === kindOf(gpu, idleAfter) || show === gpu.state) &&
    (!find || [gpu.node, gpu.name, ...names].some((name) => name?.toLowerCase().includes(find)));
}

/** @param {Gpu} gpu @param {Kind} kind */
function stateText(gpu, kind) {
  if (kind === "idle") return `Idle ${format.duration(idleSeconds(gpu))}`;
  if (kind === "wasteful") return format.waste(wasteOf(gpu));
  if (kind === "busy") return `${format.percent(gpu.utilization)} busy`;
  if (kind === "failed" && gpu.health === "withdrawn") return "Out of service";
  if (kind === "failed" && gpu.health === "unhealthy") return "Unhealthy";
  return kind === "unknown" ? "Use unknown" : KINDS[kind];
}

/** @param {Gpu} gpu */
const usersText = (gpu) =>
  [...new Set(gpu.tenants.map((tenant) => tenant.user ?? "another user"))].join(", ");

/** @param {Gpu} gpu */
const readings = (gpu) => [
  `${format.bytes(gpu.memory_used_bytes)} of ${format.bytes(gpu.memory_total_bytes)}`,
  h("span.power", {}, ` · ${format.watts(gpu.power_watts)}`),
];

/** @param {Gpu} gpu */
const tileId = (gpu) => `gpu-${encodeURIComponent(`${gpu.node}/${gpu.uuid ?? gpu.index}`)}`;

/** @param {Gpu} gpu @param {Kind} kind @param {string} size */
function tileFace(gpu, kind, size) {
  if (size === "small") return [];
  if (size === "medium") {
    const state = kind === "idle" ? format.duration(idleSeconds(gpu))
      : kind === "busy" ? format.percent(gpu.utilization) : kind;

    return [h("b", {}, state), h("bdi", {}, usersText(gpu))];
  }
  const jobs = gpu.tenants.map(jobLabel).join(", ");
  return [
    h("small", {}, format.gpu(gpu)),
    h("b", {}, stateText(gpu, kind)),
    jobs && h("span", {}, theirs(usersText(gpu)), " · ", theirs(jobs)),
    h("small", {}, gpu.problem ?? readings(gpu)),
  ];
}

/** @param {Gpu} gpu @param {Kind} kind */
function detail(gpu, kind) {
  const tenants = gpu.tenants.map((tenant) => h("span", {}, userLink(tenant.user), " · ",
    jobLink(tenant), tenant.intrudes && ", which does not hold it",
    tenant.suspended && ", which is suspended"));

  return [
    h("b", {}, theirs(gpu.node), " ", format.gpu(gpu)),
    h("span", {}, h(`i.mark.${kind}`), stateText(gpu, kind)),
    (gpu.problem ?? gpu.warning) && h("span", {}, gpu.problem ?? gpu.warning),
    tenants.length > 0 && kind === "stale" && h("span.muted", {}, "last seen with"),
    ...tenants,
    h("span.muted", {}, readings(gpu)),
    h("span.muted", {}, gpu.name),
  ];
}

/**
 * Names differ at their ends.
 * @param {string} node
 */
function shortName(node) {
  const host = /^[\d.:]+$/.test(node) ? node : node.split(".")[0];

  return host.length > NAME_ROOM ? `…${host.slice(1 - NAME_ROOM)}` : host;
}

/** @extends {Widget<Model>} */
class Tiles extends Widget {
  grid = h("div", {
    role: "listbox", tabindex: 0, "aria-label": "GPUs", "aria-describedby": "tile-detail",
  });
  strip = h("p.detail", { id: "tile-detail" });
  /** @type {Map<string, Gpu>} by the tile's id */
  gpus = new Map();
  /** @type {Model | null} */
  drawn = null;
  current = "";

  constructor() {
    super();
    this.grid.addEventListener("keydown", (event) => this.onKey(event));
    this.grid.addEventListener("focus", () => {
      if (!this.gpus.has(this.current) && this.grid.matches(":focus-visible"))
        this.select(this.choices()[0]);
    });
    this.grid.addEventListener("pointermove", (event) => {
      if (event.pointerType === "mouse") this.select(this.tileAt(event));
    });
    // A finger cannot hover, so its first touch only selects.
    this.grid.addEventListener("click", (event) => {
      const tile = this.tileAt(event);

      if (tile?.id === this.current) this.open();
      else this.select(tile);
    });
  }

  /** @param {Model} model */
  draw(model) {
    const { drawn } = this, { gpus, idleAfter, show, find } = model;

    if (drawn?.gpus === gpus && drawn.show === show && drawn.find === find) return;
    if (!drawn) this.append(this.grid, this.strip);
    this.drawn = model;

    /** @type {Map<string, Gpu[]>} */
    const nodes = new Map();
    for (const gpu of gpus) nodes.set(gpu.node, [...nodes.get(gpu.node) ?? [], gpu]);
    const wanted = [...nodes].filter(([, its]) => its.some((gpu) => matches(gpu, model)));
    this.gpus = new Map(wanted.flatMap(([, its]) => its).map((gpu) => [tileId(gpu), gpu]));

    const size = this.gpus.size <= MOST_LARGE ? "large"
      : this.gpus.size <= MOST_MEDIUM ? "medium" : "small";
    /** @param {Gpu} gpu */
    const tile = (gpu) => {
      const kind = kindOf(gpu, idleAfter), id = tileId(gpu);

      return h(`div.tile.${kind}${gpu.state === "outsider" ? ".outsider" : ""}`, {
        id, role: "option", share: kind === "busy" && gpu.utilization,
        "aria-disabled": !matches(gpu, model) && "true",
        "aria-selected": id === this.current && "true",
        "aria-label": `${gpu.node} ${format.gpu(gpu)}: ${stateText(gpu, kind)}. ${usersText(gpu)}`,
      }, tileFace(gpu, kind, size));
    };
    this.grid.className = `grid ${size}`;
    this.grid.style.setProperty("--most", String(Math.max(...wanted.map(([, its]) => its.length))));
    this.grid.hidden = wanted.length === 0;
    patch(this.grid, wanted.map(([node, its]) => {
      const lost = its.every((gpu) => gpu.state === "stale");

      return h(`div.node${lost ? ".lost" : ""}`,
        { role: "group", "aria-label": node, "data-key": node },
        h("bdi.name", { title: node }, size === "small" ? shortName(node) : node),
        h("div.row", {}, its.map(tile)));
    }));
    this.describe();
  }

  describe() {
    const gpu = this.gpus.get(this.current);

    if (gpu) this.grid.setAttribute("aria-activedescendant", this.current);
    else this.grid.removeAttribute("aria-activedescendant");
    patch(this.strip, gpu && this.model ? detail(gpu, kindOf(gpu, this.model.idleAfter))
      : h("span.muted", {}, this.gpus.size === 0 ? "No GPU matches."
        : "Point at a tile, or use the arrow keys. A click or Enter opens its job."));
  }

  choices() {
    return [...this.grid.querySelectorAll(".tile:not([aria-disabled])")];
  }

  /** @param {Event} event */
  tileAt({ target }) {
    return target instanceof Element ? target.closest(".tile") : null;
  }

  /** @param {Element | null | undefined} tile */
  select(tile) {
    if (!tile || tile.id === this.current) return;
    this.grid.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    tile.setAttribute("aria-selected", "true");
    this.current = tile.id;
    this.describe();
  }

  open() {
    const href = this.gpus.get(this.current)?.tenants.map(jobHref).find(Boolean);

    if (href) location.hash = href;
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;

    const tiles = this.choices(), at = tiles.findIndex((tile) => tile.id === this.current);
    /** @type {Record<string, () => Element | undefined>} */
    const moves = {
      ArrowLeft: () => tiles[at - 1],
      ArrowRight: () => tiles[at + 1],
      ArrowUp: () => nearest(tiles, tiles[at], -1),
      ArrowDown: () => nearest(tiles, tiles[at], 1),
      Home: () => tiles[0],
      End: () => tiles[tiles.length - 1],
    };
    if (event.key === "Enter") this.open();
    if (!(event.key in moves)) return;

    const tile = at < 0 && event.key !== "End" ? tiles[0] : moves[event.key]();
    event.preventDefault();
    this.select(tile);
    tile?.scrollIntoView({ block: "nearest" });
  }
}
customElements.define("gpu-tiles", Tiles);

/**
 * The closest tile in the next row up or down.
 * @param {Element[]} tiles @param {Element} from @param {number} direction
 */
function nearest(tiles, from, direction) {
  const start = from.getBoundingClientRect();
  let best, least = Infinity;

  for (const tile of tiles) {
    const box = tile.getBoundingClientRect(), rise = Math.round(box.top - start.top) * direction;
    const distance = rise * innerWidth + Math.abs(box.left - start.left);

    if (rise > 1 && distance < least) [best, least] = [tile, distance];
  }
  return best;
}

/**
 * The key to the tiles, whose entries also filter them.
 * @param {Model} model
 */
function legend({ gpus, idleAfter, show }) {
  const kinds = gpus.flatMap((gpu) =>
    [kindOf(gpu, idleAfter), gpu.state === "outsider" && gpu.state]);
  const entries = Object.entries({ ...KINDS, outsider: "Outside any job" }).map(([kind, text]) =>
    ({ kind, text, total: kinds.filter((other) => other === kind).length }));

  return choice("Show", show, [
    { value: "", text: ["All ", h("b", {}, format.number(gpus.length))],
      href: hereWith({ show: null }) },
    ...entries.filter(({ kind, total }) => total || kind === show).map(({ kind, text, total }) => ({
      value: kind, href: hereWith({ show: kind }),
      text: [h(`i.mark.${kind}`), `${text} `, h("b", {}, format.number(total))],
    })),
  ]);
}

/** @param {Summary} summary @param {string} [user] only the GPUs that they are on */
export function tilesCard(summary, user) {
  const { options } = route(), find = options.get("find") ?? "";
  const answer = api.status(summary.gpus.total, user);
  const names = [...new Set(answer.data?.gpus.map((gpu) => gpu.name).filter(Boolean))];
  const models = names.length > 2 ? `${names.length} models` : names.join(", ");
  const many = (answer.data?.gpus.length ?? 0) > MOST_LARGE;
  const filter = (many || find) && h("input", {
    type: "search", value: find, "data-option": "find", "aria-label": "Filter the GPUs",
    placeholder: "Filter by node, user, job or model",
  });

  return card("gpus", ["GPUs now ", h("small", {}, models)], filter, shown(answer, ({ gpus }) => {
    const model = {
      gpus, idleAfter: summary.idle_after_seconds, show: options.get("show") ?? "",
      find: find.trim().toLowerCase(),
    };

    if (gpus.length === 0) return empty(user ? "None." : "No GPU has been seen yet.");
    return [legend(model), new Tiles().set(model)];
  }));
}
