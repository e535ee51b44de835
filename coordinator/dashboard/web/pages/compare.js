import { to } from "../parts/address.js";
import { place } from "../parts/campaign_table.js";
import { cellLink } from "../parts/cell_link.js";
import { configChips } from "../parts/config.js";
import { csvButton, pager, select, tabs } from "../parts/controls.js";
import { el } from "../parts/dom.js";
import { capitalised, change, count, latency, plural } from "../parts/format.js";
import { figure, table, twoLines } from "../parts/table.js";
import {
  badge,
  card,
  emptyState,
  link,
  muted,
  notice,
  pageHead,
  simulatedMark,
  simulatedNotice,
  stats,
} from "../parts/widgets.js";

const VERDICTS = ["slower", "removed", "faster", "added", "unmeasured", "same"];
const MAX_CHOICES = 25;

function cell(row) {
  const environment = row.after_environment ?? row.before_environment;
  return twoLines(cellLink(row, environment), row.kernel);
}

const verdict = (row) => [badge(row.verdict), row.comparable === false && muted(" †")];

const COLUMNS = [
  { name: "Cell", kind: "name", show: cell },
  { name: "Verdict", show: verdict },
  figure("Time", "ratio", change, { kind: "number.strong" }),
  figure("Before", "before_us", latency),
  figure("After", "after_us", latency),
  {
    name: "Config",
    kind: "apart",
    show: (row) => configChips(row.after_config ?? row.before_config, row.before_config),
  },
];

function figures({ verdicts, unchanged }) {
  const { slower = 0, faster = 0, removed = 0, added = 0, same = 0 } = verdicts;
  return stats(
    ["Slower", count(slower), "by over 2% and the noise", slower && "bad"],
    ["Faster", count(faster), "by over 2% and the noise"],
    ["Removed", count(removed), "no longer in a file", removed && "warn"],
    ["Added", count(added), "new in a file"],
    [
      "Unchanged",
      count(unchanged),
      same ? `and ${count(same)} timed the same` : "entries kept as they were",
    ],
  );
}

export default async function compare({ api, query, ids: [from, until] }) {
  const path = `compare/${from}/${until}`;
  const [comparison, changes, releases] = await Promise.all([
    api(path),
    api(`${path}/changes`, { verdict: query.verdict, offset: query.offset, limit: 50 }),
    api("releases", { limit: MAX_CHOICES }),
  ]);
  const simulated = { simulated: comparison.from.simulated || comparison.to.simulated };
  const offered = new Map(
    [...releases.items, comparison.from, comparison.to].map((each) => [each.release, each]),
  );
  const choices = [...offered.values()].map((release) => [
    release.release,
    `${release.release}: ${place(release)}`,
  ]);
  const title = `Release ${from} → ${until}`;
  const head = pageHead({
    trail: [link(to("releases"), "Releases"), "Comparison"],
    title,
    marks: simulatedMark(simulated),
    facts: [comparison.from, comparison.to].map(({ release }) =>
      link(to(`releases/${release}`), `release ${release}`),
    ),
    actions: [
      select("from", "From", choices, from, (other) => to(`compare/${other}/${until}`)),
      select("to", "To", choices, until, (other) => to(`compare/${from}/${other}`)),
    ],
  });
  const apart = comparison.environment_changes.map(({ change: what, cells, slower, models }) =>
    notice(
      slower ? "bad" : "plain",
      `† The environment changed for ${plural(cells, "cell")} (${what ?? "another card"}), and ${count(slower)} got slower.`,
      models.length > 0 && ` That hits ${models.join(", ")}.`,
    ),
  );
  const present = VERDICTS.filter((name) => comparison.verdicts[name]);
  const tab = (name) => [
    name,
    capitalised(name),
    el("span.tally", count(comparison.verdicts[name])),
  ];
  const list = present.length
    ? card(
        {
          title: "Changes",
          hint: "Regressions come first.",
          actions: csvButton(`${path}/changes`, { verdict: query.verdict }),
        },
        el("div.toolbar", tabs("verdict", [["", "All"], ...present.map(tab)], query.verdict)),
        table(COLUMNS, changes.items),
        pager(changes),
      )
    : emptyState("No differences", "These releases hold the same entries.");
  return { title, content: [head, simulatedNotice(simulated), figures(comparison), apart, list] };
}
