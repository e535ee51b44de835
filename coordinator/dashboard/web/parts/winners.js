// A cell's winners across releases, drivers and compilers.
import { to } from "./address.js";
import { categoryAxis, chart, latencyAxis, line } from "./charts.js";
import { configChips } from "./config.js";
import { csvButton, pager } from "./controls.js";
import { el, joined } from "./dom.js";
import { latency, times, toolchain } from "./format.js";
import { figure, table, twoLines } from "./table.js";
import { badge, card, link, moment, muted, simulatedMark, withMarks } from "./widgets.js";

function releases(winner) {
  if (!winner.releases.length) return muted("unpublished");
  const ends = [...new Set([winner.releases[0], winner.releases.at(-1)])];
  const links = ends.map((number) => link(to(`releases/${number}`), `${number}`));
  return withMarks(el("span", joined(links, " to ")), winner.current && badge("current"));
}

const imported = ({ imported: times }) =>
  times ? `imported; ${latency(times.time_us)} in ${times.source}` : "imported, never measured";

const environment = (winner) =>
  twoLines(
    withMarks(winner.device_model, simulatedMark(winner)),
    winner.origin === "import" ? imported(winner) : toolchain(winner),
  );

const decided = (winner) =>
  winner.campaign
    ? link(to(`campaigns/${winner.campaign}`), moment(winner.created_at))
    : moment(winner.created_at);

export const winnersCard = (cell, device, page) =>
  card(
    {
      title: "Winners",
      hint: "Across releases, drivers and compilers, newest first.",
      actions: csvButton(`cells/${cell}/winners`, { device }),
    },
    table(
      [
        { name: "Releases", show: releases },
        figure("Time", "time_us", latency),
        figure("Speed-up", "speedup", times, { kind: "number.strong" }),
        { name: "Config", kind: "apart", show: (winner) => configChips(winner.config) },
        { name: "Environment", kind: "prose", show: environment },
        { name: "Decided", kind: "number", show: decided },
      ],
      page.items,
    ),
    pager(page, "winners"),
  );

// One point for each release that changed the cell's entry.
export function timesCard(winners) {
  const points = winners
    .filter((winner) => winner.releases.length > 0 && winner.time_us)
    .sort((a, b) => a.releases[0] - b.releases[0]);
  if (points.length < 2) return null;
  const series = (name, key, tone) =>
    line(
      name,
      points.map((point) => point[key]),
      tone,
    );
  const datasets = [
    series("Winner", "time_us", "series-shipped"),
    series("Default", "default_us", "series-default"),
  ];
  const callbacks = {
    title: ([item]) => `Release ${item.label}: ${toolchain(points[item.dataIndex])}`,
    label: (item) => `${item.dataset.label}: ${latency(item.raw)}`,
  };
  const options = {
    interaction: { mode: "index", intersect: false },
    scales: {
      x: categoryAxis("release"),
      y: latencyAxis(datasets.flatMap(({ data }) => data).filter(Boolean)),
    },
    plugins: { legend: { display: true, position: "bottom" }, tooltip: { callbacks } },
  };
  const data = { labels: points.map((point) => `${point.releases[0]}`), datasets };
  const title = "Time across releases";
  return card({ title }, chart(title, { type: "line", data, options }));
}
