import { go, to } from "../parts/address.js";
import { MAX_ROWS } from "../parts/api.js";
import { contourCard } from "../parts/contour.js";
import { select } from "../parts/controls.js";
import { el } from "../parts/dom.js";
import { effectsCard, importanceCard, variedOnly } from "../parts/effects.js";
import { count, exponent, latency, plural, times, toolchain } from "../parts/format.js";
import { RIVALS, speedupOver } from "../parts/heatmap.js";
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
import { timesCard, winnersCard } from "../parts/winners.js";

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
  const rival = (each) =>
    winner?.[each.key] && [
      each.name,
      latency(winner[each.key]),
      `${times(speedupOver(each, winner))} the winner's ${each.own ? "layer" : "time"}`,
    ];
  return stats(
    [
      "Winner",
      latency(winner?.time_us),
      winner
        ? `± ${((50 * (winner.high_us - winner.low_us)) / winner.time_us).toFixed(1)}%`
        : "none so far",
      winner && speedupOver(RIVALS.stock, winner) > 1 && "accent",
    ],
    ...Object.values(RIVALS).map(rival),
    winner && ["Error", exponent(winner.error), "relative L2, against fp32"],
    ["Configs timed", count(configs.total), `in ${plural(environment.trials, "trial")}`],
  );
}

export default async function cellPage(page) {
  const { api, query } = page;
  const path = `cells/${page.ids[0]}`;
  const [cell, everywhere] = await Promise.all([api(path), api.all(`${path}/winners`)]);
  const title = `${cell.label}, batch ${cell.batch}`;
  // Times from different environments are never mixed.
  const environment =
    cell.environments.find((each) => `${each.environment}` === query.environment) ??
    cell.environments[0];
  const winners = everywhere.filter(
    (each) => !environment || each.device_model === environment.device_model,
  );
  const offset = Number(query.winners) || 0;
  const items = winners.slice(offset, offset + WINNERS_PER_PAGE);
  const history = winners.length > 0 && [
    timesCard(winners),
    winnersCard(cell.cell, environment?.device_model, {
      items,
      offset,
      limit: WINNERS_PER_PAGE,
      total: winners.length,
    }),
  ];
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
    contourCard(configs, effects, query),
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
