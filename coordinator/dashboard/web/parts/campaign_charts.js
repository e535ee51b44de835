import { axis, chart, colour, line, rankedBars } from "./charts.js";
import { el } from "./dom.js";
import { count, duration, times } from "./format.js";
import { card } from "./widgets.js";

const PARTS = {
  start: "Starting runners and loading the kernel",
  "compile wait": "A card had nothing compiled to time",
  plan: "Naming the binaries that trials need",
  overhead: "Between the worker and its runner",
  load: "Loading binaries onto a card",
  inputs: "Making random inputs",
  reference: "Computing the fp32 reference",
  check: "Comparing outputs with the reference",
  capture: "Capturing launches as a graph",
  timing: "Timing configs",
  idle: "A card had no task",
  database: "The coordinator's SQL",
  search: "Choosing the next configs",
};
const MAX_PARTS = 10;
const TIME_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600];

const nothingYet = (text) => el("p.placeholder", text);

function progressChart(points) {
  const data = points.map((point) => ({ x: point.seconds, y: point.mean_speedup, ...point }));
  const end = data.at(-1).x;
  const stepSize = TIME_STEPS.find((step) => end / step <= 6);
  const style = { stepped: true, fill: "start", backgroundColor: colour("series-fill") };
  const pointRadius = ({ dataIndex }) => (dataIndex === data.length - 1 ? 3.5 : 0);
  const pointBackgroundColor = colour("series-main");
  const callbacks = {
    title: ([item]) => `After ${duration(item.raw.x)}`,
    label: (item) => `${times(item.raw.y)} with ${count(item.raw.binaries)} binaries`,
  };
  return chart("The mean speed-up so far, against time", {
    type: "line",
    data: {
      datasets: [
        line("", data, "series-main", { ...style, pointRadius, pointBackgroundColor, clip: false }),
      ],
    },
    options: {
      layout: { padding: { right: 6 } },
      interaction: { mode: "nearest", axis: "x", intersect: false },
      scales: {
        x: axis("", {
          type: "linear",
          min: 0,
          max: end,
          grid: { display: false },
          afterBuildTicks: (scale) => {
            if (stepSize)
              scale.ticks = Array.from({ length: end / stepSize + 1 }, (_, i) => ({
                value: i * stepSize,
              }));
          },
          ticks: { callback: duration },
        }),
        y: axis("", { suggestedMin: 1, grace: 0, ticks: { callback: times, maxTicksLimit: 6 } }),
      },
      plugins: { tooltip: { displayColors: false, callbacks } },
    },
  });
}

export const bestSoFar = (points) =>
  card(
    { title: "Best so far", hint: "Mean speed-up over the default, against time." },
    points.length ? progressChart(points) : nothingYet("No config was timed beside the default."),
  );

export function whereTimeGoes({ compile, ...seconds }) {
  const parts = Object.entries(seconds).filter(([, spent]) => spent >= 0.005);
  parts.sort((a, b) => b[1] - a[1]);
  const compiling =
    compile >= 0.005 ? ` Compiling ran alongside, for ${duration(compile)} of CPU time.` : "";
  return card(
    { title: "Where the time goes", hint: `Summed over cards.${compiling}` },
    parts.length
      ? rankedBars(
          "Seconds by activity",
          parts.slice(0, MAX_PARTS),
          duration,
          (part) => PARTS[part],
        )
      : nothingYet("No card has reported."),
  );
}
