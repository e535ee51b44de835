import { to } from "../parts/address.js";
import { apiUrl } from "../parts/api.js";
import { place } from "../parts/campaign_table.js";
import { axis, categoryAxis, chart, colour, latencyAxis, line } from "../parts/charts.js";
import { configChips } from "../parts/config.js";
import { csvButton, select } from "../parts/controls.js";
import { el } from "../parts/dom.js";
import { latency, layers, times } from "../parts/format.js";
import { RIVALS } from "../parts/heatmap.js";
import { figure, figureIfAny, table } from "../parts/table.js";
import {
  badge,
  card,
  link,
  muted,
  pageHead,
  simulatedMark,
  simulatedNotice,
  withMarks,
} from "../parts/widgets.js";

const interaction = { mode: "index", intersect: false };
const title = ([item]) => `Batch ${item.label}`;

function latencyCard(cells) {
  const series = (name, key, tone, more) =>
    line(
      name,
      cells.map((cell) => cell[key]),
      tone,
      more,
    );
  const rivals = Object.entries(RIVALS).filter(([, { key }]) => cells.some((cell) => cell[key]));
  const datasets = [
    series("Tuned", "time_us", "series-main", { borderWidth: 2.5 }),
    ...rivals.map(([id, { name, key }]) => series(name, key, `series-${id}`, { borderWidth: 1.5 })),
  ];
  const options = {
    interaction,
    scales: {
      x: categoryAxis("Batch size"),
      y: latencyAxis(datasets.flatMap(({ data }) => data).filter(Boolean)),
    },
    plugins: {
      legend: { display: true, align: "end" },
      tooltip: {
        callbacks: { title, label: (item) => `${item.dataset.label}: ${latency(item.raw)}` },
      },
    },
  };
  const noVendor =
    !cells.some((cell) => cell.vendor_us) && cells.find((cell) => cell.vendor_note)?.vendor_note;
  const data = { labels: cells.map((cell) => cell.batch), datasets };
  return card(
    {
      title: "Latency",
      hint: `Lower is better.${noVendor ? ` No vendor's time: ${noVendor}` : ""}`,
    },
    chart("Latency against batch size", { type: "line", data, options }, "tall"),
  );
}

function speedupCard(cells) {
  const bars = {
    data: cells.map((cell) => cell.speedup),
    base: 1,
    backgroundColor: colour("series-main"),
    borderRadius: 3,
    maxBarThickness: 28,
    minBarLength: 2,
  };
  const options = {
    interaction,
    scales: {
      x: categoryAxis("Batch size"),
      y: axis("", {
        beginAtZero: false,
        suggestedMin: 1,
        suggestedMax: 1.1,
        ticks: { callback: times, maxTicksLimit: 6 },
      }),
    },
    plugins: {
      tooltip: { displayColors: false, callbacks: { title, label: (item) => times(item.raw) } },
    },
  };
  const data = { labels: cells.map((cell) => cell.batch), datasets: [bars] };
  return card(
    { title: "Speed-up", hint: "Over the default config." },
    chart("Speed-up against batch size", { type: "bar", data, options }, "tall"),
  );
}

function entriesCard(cells, path) {
  const batch = (cell) =>
    link(to(`cells/${cell.cell}`, { environment: cell.environment }), `${cell.batch}`);
  const config = (cell) =>
    withMarks(
      cell.config && configChips(cell.config),
      cell.state !== "tuned" && el("span", { title: cell.note }, badge(cell.state)),
      cell.origin === "default" && muted("the default"),
    );
  const columns = [
    { name: "Batch", kind: "number", show: batch },
    figure("Speed-up", "speedup", times, { kind: "number.strong" }),
    figure("Tuned", "time_us", latency),
    ...Object.values(RIVALS).map(({ name, key }) => figureIfAny(cells, name, key, latency)),
    { name: "Config", kind: "apart", show: config },
  ];
  return card(
    { title: "Entries", hint: "Open a batch size for its trials.", actions: csvButton(path) },
    table(columns, cells),
  );
}

// Where a shape's entries can come from, the most useful first.
const sourcesOf = (shape) => [
  ...shape.releases.map((release) => ({
    query: { release: release.release },
    path: `releases/${release.release}`,
    name: `Release ${release.release}`,
    detail: `${place(release)}${release.current ? " (current)" : ""}`,
  })),
  ...shape.campaigns.map((campaign) => ({
    query: { campaign: campaign.campaign },
    path: `campaigns/${campaign.campaign}`,
    name: `Campaign ${campaign.campaign}`,
    detail: campaign.device_model ?? campaign.name,
  })),
];

export default async function shapePage({ api, query, ids: [id] }) {
  const shape = await api(`shapes/${id}`);
  const sources = sourcesOf(shape);
  const asked = query.campaign ? `campaigns/${query.campaign}` : `releases/${query.release}`;
  const source = sources.find(({ path }) => path === asked) ?? sources[0];
  const path = source && `${source.path}/shapes/${id}`;
  const cells = source ? await api.all(path) : [];
  const simulated = { simulated: cells.some((cell) => cell.simulated) };

  const choices = sources.map((each) => [each.path, `${each.name}: ${each.detail}`]);
  const addressOf = (chosen) =>
    to(`shapes/${id}`, sources.find((each) => each.path === chosen).query);
  const file = source?.query.release && apiUrl(`${source.path}/files/${id}`);
  const head = pageHead({
    trail: [source && link(to(source.path), source.name), "Shape"],
    title: shape.label,
    marks: simulatedMark(simulated),
    facts: [el("code", shape.kernel), layers(shape.uses, true)],
    actions: [
      source && select("source", "From", choices, source.path, addressOf),
      file && el("a.button.primary", { href: file, download: true }, "Download JSON"),
    ],
  });
  const charts =
    cells.some((cell) => cell.time_us) && el("div.pair", latencyCard(cells), speedupCard(cells));
  return {
    title: shape.label,
    content: [head, simulatedNotice(simulated), charts, source && entriesCard(cells, path)],
  };
}
