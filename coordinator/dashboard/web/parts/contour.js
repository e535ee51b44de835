// The best time for each pair of values of two parameters.

import { toVariant } from "./address.js";
import { select } from "./controls.js";
import { el } from "./dom.js";
import { latency, plural } from "./format.js";
import { card } from "./widgets.js";

// The multiples of the best time at which the colour pales.
const STEPS = [1.02, 1.05, 1.1, 1.25, 1.5, 2, 3];
const level = (ratio) => `level${9 - STEPS.filter((step) => ratio >= step).length}`;

const ascending = (a, b) => a.localeCompare(b, "en", { numeric: true });

// `configs` are the fastest first, and `effects` the most important first.
export function contourCard(configs, effects, query) {
  const names = effects.map(({ parameter }) => parameter);
  if (names.length < 2) return null;
  const across = names.includes(query.x) ? query.x : names[0];
  const others = names.filter((name) => name !== across);
  const down = others.includes(query.y) ? query.y : others[0];
  const valueIn = (each, name) => `${each.config[name] ?? "unset"}`;
  const values = (name) =>
    [...new Set(configs.items.map((each) => valueIn(each, name)))].sort(ascending);
  const columns = values(across);
  const square = (x, y) => {
    const found = configs.items.filter(
      (each) => valueIn(each, across) === x && valueIn(each, down) === y,
    );
    if (!found.length) return el("td", el("span.square.absent", { title: "Never timed" }, "·"));
    const ratio = found[0].time_us / configs.items[0].time_us;
    const attributes = {
      href: toVariant({ config: `${across}=${x},${down}=${y}`, offset: null }),
      title: `${latency(found[0].time_us)}, the best of ${plural(found.length, "config")}`,
    };
    return el("td", el(`a.square.${level(ratio)}`, attributes, ratio.toFixed(2)));
  };
  const heading = el(
    "tr.kernel",
    el("th", el("code", `${down} \\ ${across}`)),
    columns.map((x) => el("th", { scope: "col" }, x)),
  );
  const row = (y) =>
    el(
      "tr",
      el("th", { scope: "row" }, y),
      columns.map((x) => square(x, y)),
    );
  const choose = (key, label, choices, chosen) =>
    select(
      key,
      label,
      choices.map((name) => [name, name]),
      chosen,
    );
  return card(
    {
      title: "Two parameters",
      hint: `The best time with each pair of values, as a multiple of the fastest of ${plural(configs.items.length, "config")}.`,
      actions: [choose("x", "Across", names, across), choose("y", "Down", others, down)],
    },
    el("div.scroll", el("table.heatmap.neutral", el("tbody", heading, values(down).map(row)))),
  );
}
