// Parallel coordinates: each config is a line through its values to its time.
import { categoryAxis, chart, colour } from "./charts.js";
import { configText, inOrder, shortName } from "./config.js";
import { count, latency } from "./format.js";
import { card } from "./widgets.js";

const LEADERS = 8;
const MAX_OTHERS = 120;

// An axis is {name, place: config's row => 0..1 or null, marks: [[place, text]]}.
function parameterAxis({ parameter, values }) {
  const places = new Map(values.map(({ value }, index) => [value, index / (values.length - 1)]));
  return {
    name: shortName(parameter),
    place: (row) => places.get(row.config[parameter]) ?? null,
    marks: [...places].map(([value, place]) => [place, String(value)]),
  };
}

function timeAxis(rows) {
  const least = rows[0].time_us;
  const span = Math.log(rows.at(-1).time_us / least) || 1;
  return {
    name: "time",
    place: (row) => Math.log(row.time_us / least) / span,
    marks: [0, 0.5, 1].map((place) => [place, latency(least * Math.exp(place * span))]),
  };
}

const axisMarks = (axes) => ({
  afterDatasetsDraw({ ctx: pen, scales }) {
    Object.assign(pen, {
      textAlign: "left",
      textBaseline: "middle",
      lineJoin: "round",
      lineWidth: 4,
    });
    Object.assign(pen, { fillStyle: colour("text"), strokeStyle: colour("surface") });
    pen.font = `11px ${Chart.defaults.font.family}`;
    axes.forEach(({ marks }, index) => {
      for (const [place, text] of marks) {
        const at = [scales.x.getPixelForValue(index) + 6, scales.y.getPixelForValue(place)];
        pen.strokeText(text, ...at);
        pen.fillText(text, ...at);
      }
    });
  },
});

// `configs` is a page of configs, fastest first.
export function parallelCard(configs, effects) {
  const stride = Math.ceil(configs.items.length / MAX_OTHERS);
  const rows = configs.items.filter((_, index) => index < LEADERS || index % stride === 0);
  const named = (name) => effects.find((effect) => effect.parameter === name);
  const axes = [
    ...inOrder(effects.map((effect) => effect.parameter))
      .map(named)
      .map(parameterAxis),
    timeAxis(rows),
  ];
  const tone = (index) =>
    index === 0 ? "series-main" : index < LEADERS ? "series-band" : "series-faint";
  const datasets = rows.map((row, index) => ({
    data: axes.map((each) => each.place(row)),
    borderColor: colour(tone(index)),
    borderWidth: index === 0 ? 3 : index < LEADERS ? 1.75 : 1,
    hoverBorderColor: colour("text"),
    pointRadius: 0,
    cubicInterpolationMode: "monotone",
    spanGaps: true,
    clip: false,
  }));
  const callbacks = {
    title: ([item]) => item && latency(rows[item.datasetIndex].time_us),
    label: (item) => configText(rows[item.datasetIndex].config),
  };
  const options = {
    layout: { padding: { top: 8, right: 52 } },
    interaction: { mode: "nearest", intersect: false },
    scales: {
      x: {
        ...categoryAxis("", { autoSkip: false, padding: 12 }),
        grid: { color: colour("line"), drawBorder: false, drawTicks: false },
      },
      y: { display: false, min: 0, max: 1 },
    },
    plugins: { tooltip: { displayColors: false, filter: (_, index) => index === 0, callbacks } },
  };
  const shown =
    rows.length < configs.total
      ? `${rows.length} of ${count(configs.total)}`
      : `All ${rows.length}`;
  return card(
    { title: "Paths to a fast config", hint: `${shown} configs, with the fastest in colour.` },
    chart("Each config as a line through its values to its time", {
      type: "line",
      data: { labels: axes.map((each) => each.name), datasets },
      options,
      plugins: [axisMarks(axes)],
    }),
  );
}
