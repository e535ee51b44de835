// What one card did in a chosen time.

import { to } from "../parts/address.js";
import { cellLink } from "../parts/cell_link.js";
import { axis, categoryAxis, chart, line } from "../parts/charts.js";
import { csvButton, pager } from "../parts/controls.js";
import { el } from "../parts/dom.js";
import { count, plural, times, toolchain, withUnit } from "../parts/format.js";
import { period } from "../parts/periods.js";
import { figure, table, twoLines } from "../parts/table.js";
import {
  badge,
  card,
  emptyState,
  link,
  moment,
  pageHead,
  simulatedMark,
  stats,
} from "../parts/widgets.js";

const ROWS = 10;
const THREE_DAYS_MS = 3 * 86_400_000;

const figures = (each) =>
  stats(
    ["Trials", count(each.trials), `${plural(each.lost_tasks, "task")} lost`],
    ["Failed", count(each.failures), "trials", each.failures && "warn"],
    ["Quarantines", count(each.quarantines), "in this time", each.quarantines && "bad"],
    [
      "Against its peers",
      times(each.speed_against_peers),
      each.speed_against_peers ? "on the same configs" : "never compared",
      each.speed_against_peers && each.speed_against_peers < 0.95 && "bad",
    ],
    [
      "Hottest",
      withUnit(each.hottest_c, "°C"),
      `mean clock ${withUnit(each.mean_clock_mhz, "MHz")}`,
    ],
  );

function charts(each, steps) {
  const long = new Date(each.until) - new Date(each.since) > THREE_DAYS_MS;
  const form = long ? { month: "short", day: "numeric" } : { timeStyle: "short" };
  const labels = steps.map(({ at }) => new Date(at).toLocaleString("en-GB", form));
  const series = (name, key, tone) =>
    line(
      name,
      steps.map((step) => step[key]),
      tone,
      { spanGaps: false },
    );
  const plot = (title, type, unit, ...datasets) =>
    datasets[0].data.some((value) => value != null) &&
    card(
      { title },
      chart(title, {
        type,
        data: { labels, datasets },
        options: {
          interaction: { mode: "index", intersect: false },
          scales: { x: categoryAxis("", { maxTicksLimit: 6 }), y: axis(unit) },
          plugins: { legend: { display: datasets.length > 1, position: "bottom" } },
        },
      }),
    );
  const blue = "series-shipped";
  const all = [
    plot("Trials", "bar", "", series("All", "trials", blue), series("Failed", "failures", "bad")),
    plot("Speed against its peers", "line", "×", series("Speed", "speed_against_peers", blue)),
    plot("Clock", "line", "MHz", series("Clock", "clock_mhz", blue)),
    plot("Temperature", "line", "°C", series("Hottest", "temperature_c", "series-vendor")),
  ].filter(Boolean);
  return [all.slice(0, 2), all.slice(2)].map((row) => (row[1] ? el("div.pair.even", row) : row));
}

const LISTS = {
  events: [
    "Changes of state",
    { name: "State", kind: "prose", show: (row) => badge(row.state) },
    { name: "Why", kind: "prose", show: (row) => row.reason },
    { name: "Driver", kind: "prose", show: (row) => row.driver && `driver ${row.driver}` },
    figure("When", "at", moment),
  ],
  campaigns: [
    "Campaigns",
    {
      name: "Campaign",
      kind: "name",
      show: (row) => link(to(`campaigns/${row.campaign}`), row.name),
    },
    figure("Trials", "trials", count),
    figure("Failed", "failures", count),
    figure("Last task", "last_at", moment),
  ],
  failures: [
    "Failed trials",
    {
      name: "Cell",
      kind: "name",
      show: (row) => twoLines(cellLink(row), row.kernel),
    },
    { name: "Status", kind: "prose", show: (row) => badge(row.status, "bad") },
    { name: "Message", kind: "prose", show: (row) => row.message },
    figure("When", "finished_at", moment),
  ],
};

export default async function cardPage({ api, query, ids: [id] }) {
  const path = `cards/${id}`;
  const { span, control } = period(query, "1");
  const list = async ([name, [title, ...columns]]) => {
    const page = await api(`${path}/${name}`, { ...span, limit: ROWS, offset: query[name] });
    const heading = { title, actions: csvButton(`${path}/${name}`, span) };
    const rows = el("div.stacked", table(columns, page.items));
    return page.total > 0 && card(heading, rows, pager(page, name));
  };
  const [each, activity, ...lists] = await Promise.all([
    api(path, span),
    api(`${path}/activity`, span),
    ...Object.entries(LISTS).map(list),
  ]);
  const head = pageHead({
    trail: [link(to("fleet"), "Fleet"), "Card"],
    title: each.host,
    marks: [badge(each.state), simulatedMark(each)],
    facts: [el("code", each.uuid), each.device_name, toolchain(each)],
    actions: control,
  });
  const work = each.trials
    ? charts(each, activity.items)
    : emptyState("No trials", "This card timed nothing in that time.");
  return { title: `${each.host} ${each.uuid}`, content: [head, figures(each), work, lists] };
}
