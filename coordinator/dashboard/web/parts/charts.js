// Chart.js in the pages' colours.
import { el } from "./dom.js";
import { latency } from "./format.js";

export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function setDefaults() {
  const { defaults } = Chart;
  defaults.animation = false;
  defaults.maintainAspectRatio = false;
  defaults.color = colour("muted");
  defaults.borderColor = colour("grid");
  defaults.font.family = getComputedStyle(document.body).fontFamily;
  defaults.plugins.legend.display = false;
  Object.assign(defaults.plugins.legend.labels, { boxWidth: 18, boxHeight: 1, padding: 16 });
  Object.assign(defaults.plugins.tooltip, {
    backgroundColor: colour("tooltip"),
    padding: 10,
    boxPadding: 4,
    boxWidth: 8,
    boxHeight: 8,
  });
}

// A chart lives for as long as its element is in the page.
class ChartFrame extends HTMLElement {
  connectedCallback() {
    setDefaults();
    this.chart = new Chart(this.firstChild, this.configuration);
  }

  disconnectedCallback() {
    this.chart.destroy();
  }
}
customElements.define("chart-frame", ChartFrame);

export function chart(description, configuration, size = "") {
  const frame = el(`chart-frame.${size}`, el("canvas", { role: "img", "aria-label": description }));
  return Object.assign(frame, { configuration });
}

export function axis(title, more = {}) {
  return {
    title: { display: Boolean(title), text: title },
    ...more,
    grid: { drawBorder: false, drawTicks: false, ...more.grid },
    ticks: { padding: 8, maxRotation: 0, ...more.ticks },
  };
}

export const categoryAxis = (title, ticks) => axis(title, { grid: { display: false }, ticks });

const latencyTick = (us) => latency(us).replace(/\.0+ |(\.\d*[1-9])0+ /, "$1 ");

function stepsInDecade(span) {
  if (span > 300) return [1];
  return span > 12 ? [1, 2, 5] : [1, 1.5, 2, 3, 5, 7];
}

// Logarithmic where the values lie far apart.
export function latencyAxis(values) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const ticks = { callback: latencyTick, maxTicksLimit: 6 };
  if (most < 3 * least)
    return axis("", { suggestedMin: least, suggestedMax: most, beginAtZero: false, ticks });
  const [min, max] = [least / 1.2, most * 1.2];
  const marks = [];
  for (let decade = 10 ** Math.floor(Math.log10(min)); decade < max; decade *= 10)
    marks.push(...stepsInDecade(max / min).map((step) => step * decade));
  const afterBuildTicks = (scale) => {
    scale.ticks = marks.filter((value) => value >= min && value <= max).map((value) => ({ value }));
  };
  return axis("", {
    type: "logarithmic",
    min,
    max,
    afterBuildTicks,
    ticks: { callback: latencyTick },
  });
}

export const line = (label, data, tone, more) => ({
  label,
  data,
  borderColor: colour(tone),
  backgroundColor: colour(tone),
  borderWidth: 2,
  pointRadius: 2.5,
  spanGaps: true,
  ...more,
});

const valuesAtBarEnds = (format) => ({
  afterDatasetsDraw(plot) {
    const { ctx: pen, data } = plot;
    Object.assign(pen, { fillStyle: colour("text"), textAlign: "left", textBaseline: "middle" });
    pen.font = `12px ${Chart.defaults.font.family}`;
    plot.getDatasetMeta(0).data.forEach((bar, index) => {
      pen.fillText(format(data.datasets[0].data[index]), bar.x + 8, bar.y);
    });
  },
});

// `bars` is [[label, value]], each with its value written beside it.
export function rankedBars(description, bars, format, explain = () => "") {
  const datasets = [
    {
      data: bars.map(([, value]) => value),
      backgroundColor: colour("series-main"),
      borderRadius: 3,
      maxBarThickness: 16,
      minBarLength: 2,
    },
  ];
  const options = {
    indexAxis: "y",
    layout: { padding: { right: 76 } },
    interaction: { mode: "index", axis: "y", intersect: false },
    scales: { x: { display: false, bounds: "data" }, y: categoryAxis("", { autoSkip: false }) },
    plugins: {
      tooltip: {
        displayColors: false,
        callbacks: { label: (item) => explain(item.label) || format(item.raw) },
      },
    },
  };
  const data = { labels: bars.map(([label]) => label), datasets };
  return chart(description, { type: "bar", data, options, plugins: [valuesAtBarEnds(format)] });
}
