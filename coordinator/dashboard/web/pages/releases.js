import { to } from "../parts/address.js";
import { place } from "../parts/campaign_table.js";
import { csvButton, pager } from "../parts/controls.js";
import { el } from "../parts/dom.js";
import { count, plural, times } from "../parts/format.js";
import { figure, table, twoLines } from "../parts/table.js";
import {
  badge,
  card,
  emptyState,
  firstCampaign,
  link,
  moment,
  pageHead,
  simulatedMark,
  withMarks,
} from "../parts/widgets.js";

const MAX_TILES = 6;

function tile(release) {
  const faults = [
    release.missing && `${count(release.missing)} missing`,
    release.stale && `${count(release.stale)} stale`,
  ];
  return el(
    "a.card.tile",
    { href: to(`releases/${release.release}`) },
    el("h2", withMarks(place(release), simulatedMark(release))),
    el(
      "p.value",
      release.mean_speedup
        ? [times(release.mean_speedup), " ", el("span", "over the default")]
        : el("span", "Imported, never measured"),
    ),
    el(
      "p.hint",
      [`Release ${release.release}`, plural(release.files, "file"), ...faults]
        .filter(Boolean)
        .join(" · "),
    ),
  );
}

const name = (release) =>
  twoLines(
    withMarks(
      link(to(`releases/${release.release}`), `Release ${release.release}`),
      release.current && badge("current"),
      simulatedMark(release),
    ),
    place(release),
  );

const origin = (release) =>
  release.campaign
    ? link(to(`campaigns/${release.campaign}`), release.campaign_name)
    : release.note || "import";

const changes = ({ release, parent }) =>
  parent ? link(to(`compare/${parent}/${release}`), `since ${parent}`) : "–";

const COLUMNS = [
  { name: "Release", kind: "name", show: name },
  { name: "From", kind: "prose.minor", show: origin },
  figure("Files", "files", count, { kind: "number.minor" }),
  figure("Entries", "entries", count, { kind: "number.minor" }),
  { name: "Changes", kind: "number", show: changes },
  figure("Published", "created_at", moment, { kind: "number.minor" }),
];

const numbered = (release) => link(to(`releases/${release}`), `release ${release}`);

const CHANGES = [
  {
    name: "Made current",
    kind: "name",
    show: (row) => [numbered(row.release), el("div.sub", place(row))],
  },
  {
    name: "By",
    kind: "prose",
    show: (row) => [row.action, row.promoted_from && [" of ", numbered(row.promoted_from)]],
  },
  { name: "Who", kind: "prose", show: (row) => row.actor ?? "not recorded" },
  { name: "When", kind: "number", show: (row) => moment(row.changed_at) },
];

export default async function releases({ api, query }) {
  const { device, offset } = query;
  const [changes, list, current] = await Promise.all([
    api("changes", { device, offset: query.changes, limit: 10 }),
    api("releases", { device, offset, limit: 25 }),
    api("releases", { device, current: true, limit: MAX_TILES }),
  ]);
  const tiles = await Promise.all(current.items.map(({ release }) => api(`releases/${release}`)));
  const head = pageHead({
    title: "Releases",
    facts: [
      device
        ? `For ${device}`
        : "Numbered sets of winners. Each device and channel has a current one.",
    ],
  });
  const body = list.total
    ? [
        el("div.tiles", tiles.map(tile)),
        card(
          { title: "History", actions: csvButton("releases", { device }) },
          table(COLUMNS, list.items),
          pager(list),
        ),
        card(
          { title: "Who did what", actions: csvButton("changes", { device }) },
          el("div.stacked", table(CHANGES, changes.items)),
          pager(changes, "changes"),
        ),
      ]
    : emptyState(
        "No releases yet",
        "A campaign publishes one when it ends, and so does an import.",
        firstCampaign(),
      );
  return { title: "Releases", content: [head, body] };
}
