// Speed-up by shape and batch size.
import { to } from "./address.js";
import { configText } from "./config.js";
import { pager, tabs } from "./controls.js";
import { el } from "./dom.js";
import { capitalised, count, latency, layers, times } from "./format.js";
import { explained } from "./tooltip.js";
import { card, link, simulatedMark } from "./widgets.js";

export const SHAPES_PER_PAGE = 40;

export const RIVALS = {
  stock: {
    key: "stock_us",
    own: "served_us",
    name: "Stock",
    whole: "the layer as stock vLLM runs it",
  },
  default: { key: "default_us", name: "Default", whole: "the default config" },
  shipped: { key: "shipped_us", name: "Shipped", whole: "the config that vLLM ships" },
  vendor: { key: "vendor_us", name: "Vendor", whole: "the vendor's library" },
};

// The speed-ups at which the next colour begins.
const STEPS = [0.85, 0.97, 1.03, 1.15, 1.3, 1.5, 1.75, 2, 3];
// A figure that prints as a step has its colour.
const ROUNDING = 0.005;
const STATES = {
  stale: { mark: "", meaning: "stale" },
  missing: { mark: "", meaning: "missing" },
  failed: { mark: "×", meaning: "failed" },
  pending: { mark: "", meaning: "not decided yet" },
  imported: { mark: "imp.", meaning: "imported, never measured" },
};

// Green means better than stock, so a gain over any other rival is blue.
const palette = (rival) => (rival === RIVALS.stock ? "" : "neutral");
const level = (speedup) => `level${STEPS.filter((step) => speedup + ROUNDING >= step).length}`;
export function speedupOver(rival, cell) {
  const own = cell[rival.own ?? "time_us"];
  return cell[rival.key] && own ? cell[rival.key] / own : null;
}

function details(shape, cell) {
  const row = (name, us, ratio) =>
    el("tr", el("th", name), el("td", latency(us)), el("td", ratio ? times(ratio) : ""));
  const rivals = Object.values(RIVALS).filter((rival) => cell[rival.key]);
  const state = STATES[cell.state] && capitalised(STATES[cell.state].meaning);
  return [
    el("strong", `${shape.label} · batch ${cell.batch}`),
    cell.time_us &&
      el(
        "table",
        row(shape.simulated ? "Tuned (simulated)" : "Tuned", cell.time_us),
        rivals.map((rival) => row(rival.name, cell[rival.key], speedupOver(rival, cell))),
      ),
    cell.config && el("p", configText(cell.config)),
    state && el("p.state", cell.note ? `${state}: ${cell.note}` : state),
  ];
}

function square(shape, cell, rival) {
  if (!cell) return el("td", el("span.square.absent", { title: "Never asked for" }, "·"));
  const speedup = speedupOver(rival, cell);
  const text =
    speedup?.toFixed(speedup < 10 ? 2 : 1) ?? (cell.time_us ? "–" : STATES[cell.state].mark);
  const attributes = {
    href: to(`cells/${cell.cell}`, { environment: cell.environment }),
    "aria-label": `${shape.label}, batch ${cell.batch}: ${speedup ? times(speedup) : ""} ${cell.state}`,
    ...explained(() => details(shape, cell)),
  };
  return el("td", el(`a.square.${cell.state}.${speedup ? level(speedup) : ""}`, attributes, text));
}

function grid(shapes, rival, { source, aboutOneModel }) {
  const batches = [...new Set(shapes.flatMap((shape) => shape.cells.map((cell) => cell.batch)))];
  batches.sort((a, b) => a - b);
  const row = (shape) => {
    const cells = new Map(shape.cells.map((cell) => [cell.batch, cell]));
    const uses = layers(shape.uses, !aboutOneModel);
    const name = link(to(`shapes/${shape.shape}`, source), shape.label);
    return el(
      "tr",
      el("th", { scope: "row" }, name, uses && el("div.sub", { title: uses }, uses)),
      batches.map((batch) => square(shape, cells.get(batch), rival)),
    );
  };
  const group = (kernel) => {
    const own = shapes.filter((shape) => shape.kernel === kernel);
    const mark = simulatedMark({ simulated: own.some((shape) => shape.simulated) });
    const head = batches.map((batch) => el("th", { scope: "col" }, count(batch).replace(",", "")));
    return el(
      "tbody",
      el("tr.kernel", el("th", el("code", kernel), " ", mark), head),
      own.map(row),
    );
  };
  const kernels = [...new Set(shapes.map((shape) => shape.kernel))];
  return el("div.scroll", el(`table.heatmap.${palette(rival)}`, kernels.map(group)));
}

function legend(cells, rival) {
  const swatch = (_, index) => el(`span.level${index}`, el("span", STEPS[index] ?? ""));
  const key = ([state, { mark, meaning }]) =>
    cells.some((cell) => cell.state === state) &&
    el("span.key", el(`span.square.${state}`, mark), meaning);
  return el(
    `div.legend.${palette(rival)}`,
    el("span.key", "slower", el("span.ramp", [...STEPS, null].map(swatch)), "faster"),
    Object.entries(STATES).map(key),
  );
}

// `page` is a page of shapes. `source` is the parameter that leads a shape's page back here.
export function heatMap(page, query, { source, aboutOneModel, actions }) {
  const cells = page.items.flatMap((shape) => shape.cells);
  const offered = Object.entries(RIVALS).filter(
    ([name, rival]) => name === "default" || cells.some((cell) => speedupOver(rival, cell)),
  );
  const [chosen, rival] = offered.find(([name]) => name === query.over) ?? offered[0];
  const choices = offered.map(([name, { name: text }]) => [name, text]);
  return card(
    {
      title: "Speed-up by shape and batch size",
      hint: `Over ${rival.whole}, timed side by side. Open a square for its trials.`,
      actions: [offered.length > 1 && tabs("over", choices, chosen, "none"), actions],
    },
    grid(page.items, rival, { source, aboutOneModel }),
    el("footer", legend(cells, rival), pager(page)),
  );
}
