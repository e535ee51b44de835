import { to } from "../parts/address.js";
import { bestSoFar, whereTimeGoes } from "../parts/campaign_charts.js";
import { place } from "../parts/campaign_table.js";
import { cellLink } from "../parts/cell_link.js";
import { pager } from "../parts/controls.js";
import { el } from "../parts/dom.js";
import { failuresCard, loadFailures } from "../parts/failures.js";
import {
  capitalised,
  change,
  count,
  duration,
  latency,
  percent,
  times,
  toolchain,
} from "../parts/format.js";
import { heatMap, SHAPES_PER_PAGE } from "../parts/heatmap.js";
import { live } from "../parts/live.js";
import { figure, table, twoLines } from "../parts/table.js";
import {
  badge,
  card,
  link,
  moment,
  notice,
  pageHead,
  progressBar,
  simulatedMark,
  simulatedNotice,
  stats,
} from "../parts/widgets.js";

const PHASES = {
  waiting: "Waiting for a card",
  explore: "Exploring",
  final: "Timing the finalists",
};
const RECHECKS_PER_PAGE = 10;

function head(campaign) {
  const models = [...new Set(campaign.models.map(({ model }) => model))];
  const environment = campaign.kernels.find((kernel) => kernel.environment)?.environment;
  return pageHead({
    trail: [link(to("campaigns"), "Campaigns"), `${campaign.campaign}`],
    title: campaign.name,
    marks: [badge(campaign.state), simulatedMark(campaign)],
    facts: [
      place(campaign),
      ...models.map((name) => link(to("model", { name }), name)),
      environment && toolchain(environment),
      ["started ", moment(campaign.created_at)],
    ],
    actions:
      campaign.release &&
      el(
        "a.button.primary",
        { href: to(`releases/${campaign.release}`) },
        `Release ${campaign.release}`,
      ),
  });
}

function underway(campaign) {
  const left = campaign.seconds_left != null && `about ${duration(campaign.seconds_left)} left`;
  return el(
    "section.card.progress",
    el(
      "p",
      el(
        "strong",
        `${PHASES[campaign.phase] ?? "Publishing"} · ${percent(campaign.fraction ?? 0)}`,
      ),
      el("span", left),
    ),
    progressBar(campaign.fraction),
  );
}

function figures(campaign) {
  const failed = campaign.failures.reduce((sum, { trials }) => sum + trials, 0);
  const cellNotes = [
    campaign.cells_failed && `${count(campaign.cells_failed)} failed`,
    campaign.cells_reused && `${count(campaign.cells_reused)} reused`,
  ].filter(Boolean);
  return stats(
    campaign.mode === "recheck" && [
      "Got worse",
      count(campaign.regressions),
      campaign.dry_run ? "a dry run, which publishes nothing" : "slower or wrong",
      campaign.regressions && "bad",
    ],
    [
      "Mean speed-up",
      times(campaign.mean_speedup),
      `over the default; best ${times(campaign.best_speedup)}`,
    ],
    ["Time", duration(campaign.elapsed_seconds), campaign.finished_at ? "in all" : "so far"],
    [
      "Cells validated",
      count(campaign.cells_done),
      [`of ${count(campaign.cells)}`, ...cellNotes].join(", "),
    ],
    ["Binaries", count(campaign.binaries), `of a budget of ${count(campaign.budget)}`],
    ["Trials", count(campaign.trials), `${failed ? count(failed) : "none"} failed`],
  );
}

const summary = (campaign) => [
  head(campaign),
  simulatedNotice(campaign),
  campaign.message &&
    notice(campaign.state === "failed" ? "bad" : "warn", capitalised(campaign.message)),
  campaign.state === "paused" &&
    notice("plain", "The command that started this campaign resumes it."),
  campaign.state === "running" && underway(campaign),
  figures(campaign),
];

function rechecks(page) {
  const cell = (row) => twoLines(cellLink(row), row.kernel);
  const columns = [
    { name: "Cell", kind: "name", show: cell },
    { name: "Verdict", show: (row) => badge(row.verdict) },
    figure("Time", "ratio", change, { kind: "number.strong" }),
    figure("Best released", "before_us", latency),
    figure("Now", "after_us", latency),
    figure("Tuned again", "retuned_us", latency),
  ];
  const hint = "The release's entries, timed again. What slowed most comes first.";
  return card({ title: "Recheck", hint }, table(columns, page.items), pager(page, "rechecks"));
}

export default async function campaignPage(page) {
  const { api, query } = page;
  const path = `campaigns/${page.ids[0]}`;
  const load = async () => {
    const campaign = await api(path);
    const [progress, shapes, failures, recheck] = await Promise.all([
      api.all(`${path}/progress`),
      api(`${path}/shapes`, { limit: SHAPES_PER_PAGE, offset: query.offset }),
      loadFailures(api, campaign, query),
      campaign.mode === "recheck" &&
        api(`${path}/rechecks`, { limit: RECHECKS_PER_PAGE, offset: query.rechecks }),
    ]);
    const aboutOneModel = new Set(campaign.models.map(({ model }) => model)).size === 1;
    return {
      campaign,
      progress,
      seconds: campaign.seconds,
      recheck,
      map: { shapes, aboutOneModel },
      failures,
    };
  };
  const source = { campaign: page.ids[0] };
  const drawers = {
    campaign: summary,
    progress: bestSoFar,
    seconds: whereTimeGoes,
    recheck: (found) => found.total > 0 && rechecks(found),
    map: ({ shapes, aboutOneModel }) =>
      shapes.total > 0 && heatMap(shapes, query, { source, aboutOneModel }),
    failures: failuresCard,
  };
  const { data, regions } = await live(
    page,
    load,
    drawers,
    ({ campaign }) => !campaign.finished_at,
  );
  const charts = el("div.pair", regions.progress, regions.seconds);
  return {
    title: data.campaign.name,
    content: [regions.campaign, charts, regions.recheck, regions.map, regions.failures],
  };
}
