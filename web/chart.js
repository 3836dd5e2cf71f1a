// Figures over time, drawn by uPlot, with a legend that reads out the step under the pointer or
// the arrow keys. A time to zoom to is chosen by dragging, or with Shift and those keys.
import { Widget, h, patch } from "./dom.js";
import * as format from "./format.js";
import uPlot from "./vendor/uplot/uPlot.esm.js";

/**
 * @typedef {object} Series
 * @property {string} label
 * @property {"busy" | "idle" | "unknown" | "memory" | "power"} look
 * @property {Timeline} values
 * @property {(value: Known<number>) => string} text
 * @property {string} overall what the legend says while no step is chosen
 * @property {number} [full] the value at the top of the chart, if that is not `top`
 *
 * @typedef {object} Model
 * @property {string} label
 * @property {number} start
 * @property {number} step
 * @property {{short: string, long: string}[]} [names] of the calendar's steps, whose lengths
 *   differ. `start` is then 0, and `step` is 1.
 * @property {number} height
 * @property {Series[]} series
 * @property {boolean} [stacked] bars on top of each other, or else lines
 * @property {number} top of the axis
 * @property {(value: number) => string} axis
 * @property {(value: number) => string} [rightAxis] another reading of the same heights
 * @property {{from: number, to: number, label: string}[]} [spans] times that are marked
 * @property {(from: number, to: number) => void} [zoom] Charts that have it share their cursor.
 */

const DASHES = { busy: [], idle: [], unknown: [], memory: [6, 3], power: [1.5, 2.5] };
const LEAST_DRAG = 8; // pixels
const SPAN_STRIP = 20; // and those above the plot, for the spans' labels
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600,
  43200, 86400, 172800, 432000, 864000, 2592000];

/** @param {string} name */
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/**
 * Stripes, so that a fill is told apart by more than its colour.
 * @param {string} ground @param {string} stripe @param {boolean} rising
 */
function hatch(ground, stripe, rising) {
  const canvas = document.createElement("canvas"), size = Math.round(7 * devicePixelRatio);
  const pen = canvas.getContext("2d");

  if (!pen) return ground;
  canvas.width = canvas.height = size;
  pen.fillStyle = ground;
  pen.fillRect(0, 0, size, size);
  pen.strokeStyle = stripe;
  pen.lineWidth = 1.4 * devicePixelRatio;
  for (const shift of [-size, 0, size]) {
    pen.moveTo(shift, rising ? size : 0);
    pen.lineTo(shift + size, rising ? 0 : size);
  }
  pen.stroke();
  return pen.createPattern(canvas, "repeat") ?? ground;
}

const gapFill = () => hatch(colour("card"), colour("faint"), false);

/** @param {Series["look"]} look @param {boolean} stacked @returns {uPlot.Series} */
function seriesOptions(look, stacked) {
  if (stacked) {
    const fill = look === "unknown" ? gapFill()
      : look === "idle" ? hatch(colour("idle"), colour("idle-stripe"), true) : colour(look);

    return { fill, width: 0, paths: uPlot.paths.bars?.({ size: [0.82, Infinity], align: 1 }) };
  }
  return {
    stroke: colour(look), fill: look === "busy" ? colour("busy-wash") : undefined, width: 1.6,
    dash: DASHES[look].map((length) => length * devicePixelRatio),
    paths: uPlot.paths.stepped?.({ align: 1, alignGaps: 1 }),
  };
}

/**
 * A step is drawn from its own time to the next, so there is one time more than there are steps.
 * @param {Model} model @returns {uPlot.AlignedData}
 */
function plotData({ start, step, series, stacked, top }) {
  const steps = series[0].values.length;
  const times = Array.from({ length: steps + 1 }, (_, i) => start + i * step);

  // The tallest bar is drawn first, and the others over it.
  if (stacked) {
    return [times, ...series.map((_, n) => times.map((__, i) => (i === steps ? null
      : series.slice(0, n + 1).reduce((sum, { values }) => sum + (values[i] ?? 0), 0)))).reverse()];
  }
  return [times, ...series.map(({ values, full }) => [...values, values[steps - 1]].map(
    (value) => (value == null ? null : (value * top) / (full ?? top))))];
}

/** @param {uPlot} plot @param {Model} model */
function drawGaps(plot, { start, step, series }) {
  const edge = (/** @type {number} */ i) => Math.round(plot.valToPos(start + i * step, "x", true));

  plot.ctx.save();
  plot.ctx.fillStyle = gapFill();
  series[0].values.forEach((value, i) => {
    if (value === null)
      plot.ctx.fillRect(edge(i), plot.bbox.top, edge(i + 1) - edge(i), plot.bbox.height);
  });
  plot.ctx.restore();
}

/** @param {uPlot} plot @param {Model} model */
function drawSpans(plot, { spans = [] }) {
  const { ctx, bbox } = plot, px = devicePixelRatio, right = bbox.left + bbox.width;
  const edge = (/** @type {number} */ time) =>
    Math.round(Math.min(Math.max(plot.valToPos(time, "x", true), bbox.left), right));
  let written = 0;

  ctx.save();
  ctx.font = `600 ${11 * px}px ${colour("font")}`;
  ctx.textAlign = "left";
  ctx.textBaseline = "alphabetic";
  for (const { from, to, label } of [...spans].sort((a, b) => a.from - b.from)) {
    const left = edge(from), width = Math.max(edge(to) - left, 2 * px);
    const length = ctx.measureText(label).width, at = Math.min(left, right - length);

    ctx.fillStyle = colour("idle-wash");
    ctx.fillRect(left, bbox.top, width, bbox.height);
    ctx.fillStyle = colour("idle");
    ctx.fillRect(left, bbox.top - 4 * px, width, 3 * px);
    if (at < written) continue;
    ctx.fillStyle = colour("idle-text");
    ctx.fillText(label, at, bbox.top - 8 * px);
    written = at + length + 8 * px;
  }
  ctx.restore();
}

/** @param {number} time @param {number} spacing */
function tickText(time, spacing) {
  if (spacing < 60) return format.second(time);
  if (spacing >= 86400 || format.minute(time) === "00:00") return format.day(time);
  return format.minute(time);
}

/**
 * Each name stands under the middle of its step.
 * @param {() => Model} model @returns {uPlot.Axis}
 */
const namedAxis = (model) => ({
  splits: (plot, _axis, _first, steps) => {
    const every = Math.ceil(steps / Math.max(Math.floor(plot.width / 90), 1));

    return Array.from({ length: Math.ceil(steps / every) }, (_, i) => i * every + 0.41);
  },
  values: (_plot, places) => places.map((at) => model().names?.[Math.floor(at)]?.short ?? ""),
});

/** @param {Model} model */
const description = ({ label, spans = [], zoom }) => [
  `${label}.`,
  ...spans.map((span) => `${span.label}: ${format.period(span.from, span.to)}.`),
  "The arrow keys read each step.",
  ...zoom ? ["With Shift they select a time, and Enter zooms to it."] : [],
].join(" ");

/** @extends {Widget<Model>} */
class Chart extends Widget {
  legend = h("p.legend");
  canvas = h("div.canvas", { tabindex: 0, role: "img" });
  /** @type {uPlot | null} */
  plot = null;
  drawn = "";
  shape = "";
  /** @type {number | null} */
  chosen = null;
  /** @type {number | null} the step at which a selection began */
  anchor = null;
  /** @type {number | null} where the pointer went down */
  pressed = null;
  /** @type {number[] | null} its first time and its last */
  selected = null;
  resizing = new ResizeObserver(() => requestAnimationFrame(() => this.fit()));

  constructor() {
    super();
    this.canvas.addEventListener("keydown", (event) => this.onKey(event));
    this.canvas.addEventListener("focus", () => this.legend.setAttribute("aria-live", "polite"));
    this.canvas.addEventListener("blur", () => {
      this.legend.removeAttribute("aria-live");
      this.anchor = null;
      this.choose(null);
    });
    this.canvas.addEventListener("pointerdown", (event) => this.onPress(event));
    this.canvas.addEventListener("pointermove", (event) => this.onDrag(event));
    this.canvas.addEventListener("pointerup", () => this.endSelection(true));
    this.canvas.addEventListener("pointercancel", () => this.endSelection(false));
  }

  disconnectedCallback() {
    this.resizing.disconnect();
    this.plot?.destroy();
    this.plot = null;
  }

  /** @param {Model} model */
  draw(model) {
    const theme = document.documentElement.dataset.theme ?? "", data = plotData(model);
    const drawn = `${model.top} ${model.rightAxis?.(1)} ${data} ${
      JSON.stringify(model.spans)}`;
    const shape = `${theme} ${model.series.length} ${model.height} ${Boolean(model.spans?.length)}`;

    if (!this.canvas.isConnected) this.append(this.legend, this.canvas);
    this.canvas.classList.toggle("zooms", Boolean(model.zoom));
    this.canvas.setAttribute("aria-label", description(model));
    if (!this.plot || shape !== this.shape) {
      this.plot?.destroy();
      this.plot = new uPlot(this.options(model), data, this.canvas);
      this.resizing.observe(this);
    } else if (drawn !== this.drawn) {
      this.plot.setData(data);
    }
    this.drawn = drawn;
    this.shape = shape;
    this.readOut();
  }

  fit() {
    if (this.plot && this.plot.width !== this.clientWidth)
      this.plot.setSize({ width: this.clientWidth, height: this.plot.height });
  }

  /** @param {Model} first @returns {uPlot.Options} */
  options(first) {
    const model = () => this.model ?? first, stacked = Boolean(first.stacked);
    const series = first.series.map(({ look }) =>
      ({ ...seriesOptions(look, stacked), points: { show: false } }));
    const axis = {
      stroke: colour("muted"), font: `11px ${colour("font")}`, ticks: { show: false }, gap: 6,
    };
    const splits = () => [0, model().top / 2, model().top];
    const above = first.spans?.length ? SPAN_STRIP : 8;

    return {
      width: this.clientWidth, height: first.height + above - 8,
      padding: [above, first.rightAxis ? 0 : 18, 0, 0], legend: { show: false },
      cursor: {
        y: false, points: { show: false }, drag: { x: false, y: false },
        bind: { mousedown: () => null, dblclick: () => null },
        ...first.zoom && { sync: { key: "zooms", scales: ["x", null] } },
      },
      series: [{}, ...stacked ? series.reverse() : series],
      scales: { y: { range: () => [0, model().top] } },
      axes: [{
        ...axis, size: 24, space: 72, grid: { show: false }, incrs: TIME_STEPS,
        values: (_plot, times, _axis, _space, spacing) => times.map((at) => tickText(at, spacing)),
        ...first.names && namedAxis(model),
      }, {
        ...axis, size: stacked ? 60 : 42, grid: { stroke: colour("line"), width: 1 }, splits,
        values: (_plot, values) => values.map(model().axis),
      }, {
        ...axis, size: 58, show: Boolean(first.rightAxis), side: 1, scale: "y", splits,
        grid: { show: false }, values: (_plot, values) => values.map(model().rightAxis ?? String),
      }],
      hooks: {
        drawClear: [(plot) => drawSpans(plot, model())],
        drawAxes: [(plot) => stacked || drawGaps(plot, model())],
        setCursor: [(plot) => {
          const left = plot.cursor.left ?? -1, { start, step } = model();

          this.chosen = left < 0 ? null : Math.floor((plot.posToVal(left, "x") - start) / step);
          this.readOut();
        }],
      },
    };
  }

  readOut() {
    if (!this.model) return;

    const { start, step, series, stacked } = this.model, { values: first } = series[0];
    const at = this.chosen !== null && this.chosen in first ? this.chosen : null;
    const time = start + (at ?? 0) * step;
    const marked = this.model.spans?.find(({ from, to }) =>
      from <= time + step / 2 && time + step / 2 < to);

    patch(this.legend,
      series.map(({ label, look, values, text, overall }) => h("span", {},
        h(`i.key.${look}${stacked ? ".bar" : ""}`), `${label} `,
        h("b", {}, at === null ? overall : text(values[at])))),
      !stacked && first.includes(null) && h("span", {}, h("i.key.unknown.bar"), "Gap"),
      at !== null && h("span.when", {}, marked && h("b.marked", {}, marked.label, " "),
        this.model.names?.[at].long ?? (step < 60
          ? format.second(time) : `${format.date(time)}, ${format.minute(time)}`)));
  }

  /**
   * Moves the cursor to that step, and the end of any selection with it.
   * @param {number | null} wanted
   */
  choose(wanted) {
    const { model, plot, anchor } = this;

    if (!model || !plot) return;

    const at = Math.min(Math.max(wanted ?? 0, 0), model.series[0].values.length - 1);
    const x = (/** @type {number} */ steps) => plot.valToPos(model.start + steps * model.step, "x");
    const left = x(Math.min(anchor ?? 0, at));
    const place = wanted === null ? { left: -10, top: -10 } : { left: x(at + 0.5), top: 1 };

    // Its types lack the last argument, which moves the other charts' cursors too.
    Reflect.apply(plot.setCursor, plot, [place, true, true]);
    plot.setSelect({
      left, width: anchor === null ? 0 : x(Math.max(anchor, at) + 1) - left,
      top: 0, height: plot.over.clientHeight,
    }, false);
    this.selected = anchor === null ? null : [Math.min(anchor, at), Math.max(anchor, at) + 1]
      .map((steps) => model.start + steps * model.step);
  }

  /** @param {boolean} zoom */
  endSelection(zoom) {
    const { selected } = this;

    this.anchor = this.pressed = null;
    if (!selected) return;
    this.choose(null);
    if (zoom) this.model?.zoom?.(selected[0], selected[1]);
  }

  /** @param {number} clientX */
  stepAt(clientX) {
    if (!this.model || !this.plot) return 0;

    const time = this.plot.posToVal(clientX - this.plot.over.getBoundingClientRect().left, "x");
    return Math.floor((time - this.model.start) / this.model.step);
  }

  /** @param {PointerEvent} event */
  onPress(event) {
    if (!this.model?.zoom || event.button !== 0 || event.target !== this.plot?.over) return;
    this.pressed = event.clientX;
    this.plot.over.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  onDrag(event) {
    if (this.pressed === null) return;
    if (Math.abs(event.clientX - this.pressed) >= LEAST_DRAG)
      this.anchor ??= this.stepAt(this.pressed);
    this.choose(this.stepAt(event.clientX));
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (!this.model || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter" || event.key === "Escape") this.endSelection(event.key === "Enter");

    const last = this.model.series[0].values.length - 1;
    const wanted = {
      ArrowLeft: (this.chosen ?? last + 1) - 1, ArrowRight: (this.chosen ?? -1) + 1,
      Home: 0, End: last,
    }[event.key];

    if (wanted === undefined) return;
    event.preventDefault();
    this.anchor = event.shiftKey && this.model.zoom ? this.anchor ?? this.chosen ?? wanted : null;
    this.choose(wanted);
  }
}
customElements.define("time-chart", Chart);

/** @param {Model} model */
export const chart = (model) => new Chart().set(model);

/**
 * The least round number that is no less, and whose half is round too.
 * @param {number} value
 */
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));

  return power * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((n) => n * power >= value) ?? 10);
}
