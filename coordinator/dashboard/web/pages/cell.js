import { go, to } from "../parts/address.js";
import { MAX_ROWS } from "../parts/api.js";
import { select } from "../parts/controls.js";
import { el } from "../parts/dom.js";
import { effectsCard, importanceCard, variedOnly } from "../parts/effects.js";
import { count, exponent, latency, plural, times, toolchain } from "../parts/format.js";
import { RIVALS } from "../parts/heatmap.js";
import { parallelCard } from "../parts/parallel.js";
import { loadTrials, toTrialsWith, trialsCard } from "../parts/trials.js";
import {
  emptyState,
  link,
  pageHead,
  simulatedMark,
  simulatedNotice,
  stats,
} from "../parts/widgets.js";
import { winnersCard } from "../parts/winners.js";

const WINNERS_PER_PAGE = 10;

function head(cell, environment, winner) {
  const id = environment?.environment;
  const environments = cell.environments.map((each) => [
    each.environment,
    `${each.device_model}, ${toolchain(each)}`,
  ]);
  const batches = cell.siblings.map((sibling) => [sibling.cell, `${sibling.batch}`]);
  return pageHead({
    trail: [
      link(
        to(`shapes/${cell.shape}`, {
          campaign: winner?.releases.length ? null : winner?.campaign,
          release: winner?.releases.at(-1),
        }),
        cell.label,
      ),
      "Cell",
    ],
    title: `${cell.label}, batch ${cell.batch}`,
    marks: environment && simulatedMark(environment),
    facts: [
      el("code", cell.kernel),
      environment?.device_model,
      environment && toolchain(environment),
    ],
    actions: [
      environments.length > 1 && select("environment", "On", environments, id),
      select("cell", "Batch", batches, cell.cell, (other) =>
        to(`cells/${other}`, { environment: id }),
      ),
    ],
  });
}

function figures(winner, environment, configs) {
  const rival = ({ name, key }) =>
    winner?.[key] && [
      name,
      latency(winner[key]),
      `${times(winner[key] / winner.time_us)} the winner's time`,
    ];
  return stats(
    [
      "Winner",
      latency(winner?.time_us),
      winner
        ? `± ${((50 * (winner.high_us - winner.low_us)) / winner.time_us).toFixed(1)}%`
        : "none so far",
      "accent",
    ],
    ...Object.values(RIVALS).map(rival),
    winner && ["Error", exponent(winner.error), "relative L2, against fp32"],
    ["Configs timed", count(configs.total), `in ${plural(environment.trials, "trial")}`],
  );
}

export default async function cellPage(page) {
  const { api, query } = page;
  const path = `cells/${page.ids[0]}`;
  const [cell, winners] = await Promise.all([api(path), api.all(`${path}/winners`)]);
  const title = `${cell.label}, batch ${cell.batch}`;
  const offset = Number(query.winners) || 0;
  const items = winners.slice(offset, offset + WINNERS_PER_PAGE);
  const history =
    winners.length > 0 &&
    winnersCard(cell.cell, { items, offset, limit: WINNERS_PER_PAGE, total: winners.length });

  // Times from different environments are never mixed.
  const environment =
    cell.environments.find((each) => `${each.environment}` === query.environment) ??
    cell.environments[0];
  if (!environment) {
    const untried = emptyState(
      "No trials",
      "Nothing was timed on this cell. A campaign for its model or shape tunes it.",
    );
    return { title, content: [head(cell), untried, history] };
  }
  const id = environment.environment;
  const [trials, configs, allEffects] = await Promise.all([
    loadTrials(page, cell.cell, id),
    api(`${path}/configs`, { environment: id, limit: MAX_ROWS }),
    api.all(`${path}/effects`, { environment: id }),
  ]);
  const effects = variedOnly(allEffects);
  const winner = winners.find((each) => each.environment === id);
  const table = trialsCard(trials, query, environment.statuses, effects);
  const listTrials = (parameter, value) => {
    table.scrollIntoView();
    go(toTrialsWith(query, parameter, value));
  };
  const analysis = effects.length > 0 && [
    el("div.pair", parallelCard(configs, effects), importanceCard(effects)),
    effectsCard(effects, listTrials),
  ];
  return {
    title,
    content: [
      head(cell, environment, winner),
      simulatedNotice(environment),
      figures(winner, environment, configs),
      history,
      analysis,
      table,
    ],
  };
}
