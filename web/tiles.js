// A tile for every GPU. The whole grid is one tab stop, and the arrow keys move within it.
import { Widget, h, patch } from "./dom.js";
import * as format from "./format.js";
import { card, choice, empty, jobLabel, jobLink, shown, theirs, userLink } from "./parts.js";
import { hereWith, jobHref, nodeHref, route } from "./route.js";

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
export function kindOf(gpu, idleAfter) {
  if (gpu.state !== "held" && gpu.state !== "outsider") return gpu.state;
  if (idleSeconds(gpu) >= idleAfter) return "idle";
  if (wasteOf(gpu)) return "wasteful";
  return gpu.utilization === null ? "unknown" : "busy";
}

const findText = () => (route().options.get("find") ?? "").trim().toLowerCase();

/** @param {Known<string>[]} names @param {string} find */
const anyHas = (names, find) => names.some((name) => name?.toLowerCase().includes(find));

/** @param {Tenant} job */
const namesOf = (job) => [job.user, job.id, job.alias];

/** @param {Gpu} gpu @param {string} find */
const isFound = (gpu, find) => anyHas([gpu.node, gpu.name, ...gpu.tenants.flatMap(namesOf)], find);

/** @param {Gpu} gpu @param {Model} model */
const matches = (gpu, { idleAfter, show, find }) =>
  (!show || show === kindOf(gpu, idleAfter) || show === gpu.state) && isFound(gpu, find);

/**
 * How many of the free GPUs pass the filter, if there is one.
 * @param {Status | null} status
 */
export function freeAmongFound(status) {
  const find = findText();
  const free = status?.gpus.filter((gpu) => gpu.state === "free" && isFound(gpu, find));

  return find && free && `in all; ${format.number(free.length)} with “${find}”`;
}

/** @param {Gpu[]} gpus */
const modelsOf = (gpus) => [...new Set(gpus.filter((gpu) => gpu.name).map(
  (gpu) => format.model(gpu.name)))].join(", ");

/**
 * @template T
 * @param {T[]} items @param {(item: T) => string} keyOf
 */
function grouped(items, keyOf) {
  /** @type {Map<string, T[]>} */
  const groups = new Map();

  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return [...groups];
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

/**
 * @param {Gpu} gpu @param {Kind} kind @param {string} size
 * @param {boolean} mixed its node has other models too
 */
function tileFace(gpu, kind, size, mixed) {
  if (size === "small") return [];
  if (size === "medium") {
    const state = kind === "idle" ? format.duration(idleSeconds(gpu))
      : kind === "busy" ? format.percent(gpu.utilization) : kind;

    return [h("b", {}, state), h("bdi", {}, usersText(gpu))];
  }
  const jobs = gpu.tenants.map(jobLabel).join(", ");
  return [
    h("small", {}, format.gpu(gpu), mixed && ` · ${format.model(gpu.name)}`,
      Boolean(gpu.others?.length) && " · shared"),
    h("b", {}, stateText(gpu, kind)),
    jobs && h("span", {}, theirs(usersText(gpu)), " · ", theirs(jobs)),
    h("small", {}, gpu.problem ?? readings(gpu)),
  ];
}

/** @param {Gpu} gpu @param {Kind} kind */
function detail(gpu, kind) {
  const tenants = [...gpu.tenants, ...gpu.others ?? []].map((tenant) => h("span", {},
    userLink(tenant.user), " · ", jobLink(tenant), tenant.intrudes && ", which does not hold it",
    tenant.suspended && ", which is suspended"));

  return [
    h("b", {}, h("a", { href: nodeHref(gpu.node) }, theirs(gpu.node)), " ", format.gpu(gpu)),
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

    const wanted = grouped(gpus, (gpu) => gpu.node)
      .filter(([, its]) => its.some((gpu) => matches(gpu, model)));
    this.gpus = new Map(wanted.flatMap(([, its]) => its).map((gpu) => [tileId(gpu), gpu]));

    const size = this.gpus.size <= MOST_LARGE ? "large"
      : this.gpus.size <= MOST_MEDIUM ? "medium" : "small";
    /** @param {Gpu} gpu @param {boolean} mixed */
    const tile = (gpu, mixed) => {
      const kind = kindOf(gpu, idleAfter), id = tileId(gpu);

      return h(`div.tile.${kind}${gpu.state === "outsider" ? ".outsider" : ""}`, {
        id, role: "option", share: kind === "busy" && gpu.utilization,
        "aria-disabled": !matches(gpu, model) && "true",
        "aria-selected": id === this.current && "true",
        "aria-label": `${gpu.node} ${format.gpu(gpu)}: ${stateText(gpu, kind)}. ${usersText(gpu)}`,
      }, tileFace(gpu, kind, size, mixed));
    };
    this.grid.className = `grid ${size}`;
    this.grid.style.setProperty("--most", String(Math.max(...wanted.map(([, its]) => its.length))));
    this.grid.hidden = wanted.length === 0;
    /** @param {[string, Gpu[]]} node */
    const block = ([node, its]) => {
      const lost = its.every((gpu) => gpu.state === "stale");
      const mixed = its.some((gpu) => gpu.name !== its[0].name), models = modelsOf(its);

      return h(`div.node${lost ? ".lost" : ""}`,
        { role: "group", "aria-label": `${node} ${models}`, "data-key": node },
        h("div.name", { title: `${node} ${models}` }, size === "small" ? theirs(shortName(node))
          : [theirs(node), " ", h("small", {}, models)]),
        h("div.row", {}, its.map((gpu) => tile(gpu, mixed))));
    };
    // Small blocks have no room for a model, so they stand together under its name.
    patch(this.grid, size !== "small" ? wanted.map(block)
      : grouped(wanted, ([, its]) => modelsOf(its)).flatMap(([models, nodes]) => [
        h("div.model", { "data-key": `model ${models}` }, models || format.model(null)),
        ...nodes.map(block),
      ]));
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
    const tenants = this.gpus.get(this.current)?.tenants ?? [];
    const found = tenants.filter((job) => anyHas(namesOf(job), this.model?.find ?? ""));
    const href = [...found, ...tenants].map(jobHref).find(Boolean);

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
 * The key to the tiles, whose entries also filter them. It counts those that the text finds.
 * @param {Model} model
 */
function legend({ gpus: all, idleAfter, show, find }) {
  const gpus = all.filter((gpu) => isFound(gpu, find));
  const kinds = gpus.flatMap((gpu) =>
    [kindOf(gpu, idleAfter), gpu.state === "outsider" && gpu.state]);
  const entries = Object.entries({ ...KINDS, outsider: "Outside any job" }).map(([kind, text]) =>
    ({ kind, text, total: kinds.filter((other) => other === kind).length }));
  const listed = entries.filter(({ kind, total }) =>
    total || kind === show || (find && kind === "free"));

  return choice("Show", show, [
    { value: "", text: [find ? "Found " : "All ", h("b", {}, format.number(gpus.length))],
      href: hereWith({ show: null }) },
    ...listed.map(({ kind, text, total }) => ({
      value: kind, href: hereWith({ show: kind }),
      text: [h(`i.mark.${kind}`), `${text} `, h("b", {}, format.number(total))],
    })),
  ]);
}

/**
 * @param {import("./api.js").Answer<Status>} answer @param {Summary} summary
 * @param {{user?: string, node?: string}} whose page it is on
 */
export function tilesCard(answer, summary, { user, node } = {}) {
  const { options } = route(), find = options.get("find") ?? "";
  const all = answer.data?.gpus ?? [], gpus = node ? all.filter((gpu) => gpu.node === node) : all;
  const filter = (gpus.length > 1 || find) && h("input", {
    type: "search", value: find, "data-option": "find", "aria-label": "Filter the GPUs",
    placeholder: "Filter by node, user, job or model",
  });
  const model = {
    gpus, idleAfter: summary.idle_after_seconds, show: options.get("show") ?? "", find: findText(),
  };

  return card("gpus", "GPUs now", filter, shown(answer, () => (gpus.length === 0
    ? empty(user ? "None." : "No GPU has been seen yet.")
    : [legend(model), new Tiles().set(model)])));
}
