// What the last recheck of each entry found slower or wrong.

import { to } from "../parts/address.js";
import { cellLink } from "../parts/cell_link.js";
import { csvButton, pager } from "../parts/controls.js";
import { el } from "../parts/dom.js";
import { change, latency } from "../parts/format.js";
import { figure, table, twoLines } from "../parts/table.js";
import {
  badge,
  card,
  command,
  emptyState,
  link,
  moment,
  pageHead,
  simulatedMark,
  withMarks,
} from "../parts/widgets.js";

function cell(row) {
  return twoLines(
    withMarks(cellLink(row), simulatedMark(row)),
    `${row.kernel} · ${row.device_model} · ${row.channel}`,
  );
}

const COLUMNS = [
  { name: "Cell", kind: "name", show: cell },
  { name: "Verdict", kind: "prose", show: (row) => badge(row.verdict) },
  figure("Time", "ratio", (ratio) => change(ratio || null), { kind: "number.strong" }),
  figure("Best", "before_us", latency),
  figure("Now", "after_us", (us) => latency(us || null)),
  { name: "What changed", kind: "prose", show: (row) => row.environment_change ?? "nothing known" },
  { name: "Models", kind: "prose", show: (row) => row.models.join(", ") },
  {
    name: "Found",
    kind: "number",
    show: (row) => link(to(`campaigns/${row.campaign}`), moment(row.finished_at)),
  },
];

export default async function regressions({ api, query: { device, channel, offset } }) {
  const list = await api("regressions", { device, channel, offset, limit: 50 });
  const head = pageHead({
    title: "Regressions",
    facts: ["What the last recheck of each entry found, against its best release."],
  });
  const body = list.total
    ? card(
        { title: "Worst first", actions: csvButton("regressions", { device, channel }) },
        el("div.stacked", table(COLUMNS, list.items)),
        pager(list),
      )
    : emptyState(
        "None found",
        "No recheck has found an entry slower or wrong. After an upgrade, or each night, run:",
        command("tunefleet recheck --dry-run --fail-on slower,wrong"),
      );
  return { title: "Regressions", content: [head, body] };
}
