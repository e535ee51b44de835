// How a cell's time depends on each parameter.
import { categoryAxis, chart, colour, latencyAxis, rankedBars } from "./charts.js";
import { inOrder } from "./config.js";
import { el } from "./dom.js";
import { latency, percent, plural } from "./format.js";
import { card } from "./widgets.js";

function spreadChart({ parameter, values }, times, choose) {
  const best = Math.min(...values.map((value) => value.best_us));
  const datasets = [
    {
      type: "line",
      data: values.map((value) => value.best_us),
      showLine: false,
      pointRadius: 4,
      pointHoverRadius: 5,
      pointBorderWidth: 0,
      pointBackgroundColor: values.map((value) =>
        colour(value.best_us === best ? "series-main" : "muted"),
      ),
      clip: false,
    },
    {
      data: values.map((value) => [value.low_us, value.high_us]),
      backgroundColor: colour("series-band"),
      borderRadius: 3,
      borderSkipped: false,
      maxBarThickness: 20,
      minBarLength: 2,
    },
  ];
  const describe = ({ dataIndex }) => {
    const value = values[dataIndex];
    return [
      `best ${latency(value.best_us)}`,
      `median ${latency(value.median_us)}`,
      plural(value.configs, "config"),
    ];
  };
  const options = {
    interaction: { mode: "index", intersect: false },
    onClick: (_, [hit]) => hit && choose(parameter, values[hit.index].value),
    scales: { x: categoryAxis(), y: latencyAxis(times) },
    plugins: {
      tooltip: {
        displayColors: false,
        filter: (item) => item.datasetIndex === 0,
        callbacks: { label: describe },
      },
    },
  };
  const data = { labels: values.map((value) => String(value.value)), datasets };
  return el(
    "figure",
    el("figcaption", el("code", parameter)),
    chart(`Time by ${parameter}`, { type: "bar", data, options }, "short"),
  );
}

export const variedOnly = (effects) => effects.filter((effect) => effect.values.length > 1);

export function importanceCard(effects) {
  const bars = effects
    .map((effect) => [effect.parameter, effect.importance])
    .filter(([, share]) => share != null);
  return card(
    {
      title: "What matters",
      hint: "The share of the spread in time that each parameter explains by itself.",
    },
    bars.length
      ? rankedBars("Importance of each parameter", bars, percent)
      : el("p.placeholder", "Too few configs were timed to tell."),
  );
}

// A click on a value calls `choose(parameter, value)`.
export function effectsCard(effects, choose) {
  const times = effects.flatMap((effect) =>
    effect.values.flatMap((value) => [value.best_us, value.high_us]),
  );
  const ordered = inOrder(effects.map((effect) => effect.parameter)).map((name) =>
    effects.find((effect) => effect.parameter === name),
  );
  return card(
    {
      title: "The effect of each parameter",
      hint: "A dot is the fastest config with that value, and a band the middle half. Click one to list its trials.",
    },
    el(
      "div.multiples",
      ordered.map((effect) => spreadChart(effect, times, choose)),
    ),
  );
}
