// A cell's winners across releases, drivers and compilers.
import { to } from "./address.js";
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

const environment = (winner) =>
  twoLines(
    withMarks(winner.device_model, simulatedMark(winner)),
    winner.origin === "import" ? "imported, never measured" : toolchain(winner),
  );

const decided = (winner) =>
  winner.campaign
    ? link(to(`campaigns/${winner.campaign}`), moment(winner.created_at))
    : moment(winner.created_at);

export const winnersCard = (cell, page) =>
  card(
    {
      title: "Winners",
      hint: "Across releases, drivers and compilers, newest first.",
      actions: csvButton(`cells/${cell}/winners`),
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
