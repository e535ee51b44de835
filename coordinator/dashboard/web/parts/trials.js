// A cell's trials, sorted and filtered by the server.
import { toVariant } from "./address.js";
import { parameterNames, shortName } from "./config.js";
import { anyOr, csvButton, pager, select } from "./controls.js";
import { el } from "./dom.js";
import { count, exponent, latency, plural, seconds, words } from "./format.js";
import { figure, table } from "./table.js";
import { explained } from "./tooltip.js";
import { badge, card, muted, withMarks } from "./widgets.js";

const TRIALS_PER_PAGE = 20;
const PHASES = ["explore", "final", "ragged", "calibration"];

const wantedValues = (query) =>
  Object.fromEntries(
    (query.config ?? "")
      .split(",")
      .filter(Boolean)
      .map((pair) => pair.split("=")),
  );

// The address of the trials that also have this value; an empty one lifts the filter.
export function toTrialsWith(query, parameter, value) {
  const wanted = Object.entries({ ...wantedValues(query), [parameter]: value }).filter(
    ([, v]) => v !== "",
  );
  return toVariant({ config: wanted.map((pair) => pair.join("=")).join(","), offset: null });
}

export async function loadTrials({ api, query }, cell, environment) {
  const { status, phase, config, sort = "time_us", order = "asc" } = query;
  const request = { environment, status, phase, config, sort, order };
  const path = `cells/${cell}/trials`;
  const page = await api(path, { ...request, limit: TRIALS_PER_PAGE, offset: query.offset });
  return { path, request, page };
}

function filters(query, statuses, effects) {
  const wanted = wantedValues(query);
  const byParameter = (name) => {
    const values = effects
      .find((effect) => effect.parameter === name)
      ?.values.map(({ value }) => `${value}`);
    const choices = anyOr([...new Set([...(values ?? []), wanted[name]].filter(Boolean))]);
    return select(name, shortName(name), choices, wanted[name], (value) =>
      toTrialsWith(query, name, value),
    );
  };
  const names = parameterNames([
    wanted,
    ...effects.map((effect) => ({ [effect.parameter]: null })),
  ]);
  const cleared = toVariant({ status: null, phase: null, config: null, offset: null });
  return el(
    "div.toolbar",
    select("status", "Status", anyOr(statuses, words), query.status),
    select("phase", "Phase", anyOr(PHASES), query.phase),
    names.map(byParameter),
    (query.status || query.phase || query.config) && el("a", { href: cleared }, "Clear"),
  );
}

function time(trial) {
  if (!trial.samples_us?.length) return latency(trial.time_us);
  const samples = () => [
    el(
      "strong",
      `${plural(trial.samples_us.length, "sample")} on ${trial.host} ${trial.uuid}, campaign ${trial.campaign}`,
    ),
    el("p", trial.samples_us.map(latency).join(", ")),
  ];
  return el("span", explained(samples), latency(trial.time_us));
}

function outcome(trial) {
  const passed = trial.disqualified ? badge("wrong on another cell", "bad") : muted("ok");
  const status =
    trial.status === "ok" ? passed : badge(trial.status, trial.config ? "bad" : "plain");
  const message =
    trial.message && el("details", el("summary", trial.message), el("pre.message", trial.message));
  return [
    withMarks(
      status,
      trial.disturbed && badge("disturbed"),
      !trial.config && muted("vendor's library"),
    ),
    message,
  ];
}

const columns = (trials) => [
  { name: "Time", kind: "number.strong", sort: "time_us", show: time },
  ...parameterNames(trials.map((trial) => trial.config)).map((name) => ({
    name: shortName(name),
    title: name,
    kind: "number",
    sort: `config.${name}`,
    show: (trial) => `${trial.config?.[name] ?? "–"}`,
  })),
  {
    name: "Phase",
    kind: "apart",
    sort: "phase",
    show: (trial) => (trial.phase === "ragged" ? `final, batch ${trial.batch}` : trial.phase),
  },
  figure("Error", "error", exponent, {
    sort: "error",
    title: "Relative L2, where the output was checked",
  }),
  figure("Compile", "compile_seconds", seconds, { sort: "compile_seconds" }),
  figure("Registers", "registers", count, { sort: "registers" }),
  figure("Spills", "spill_bytes", count, { sort: "spill_bytes", title: "Bytes" }),
  { name: "Status", kind: "outcome", sort: "status", show: outcome },
];

export function trialsCard({ path, request, page }, query, statuses, effects) {
  return card(
    {
      title: "Trials",
      hint: `${plural(page.total, "trial")}. A heading sorts them.`,
      actions: csvButton(path, request),
    },
    filters(query, statuses, effects),
    page.total
      ? table(columns(page.items), page.items, request)
      : el("p.placeholder", "No trial fits these filters."),
    pager(page),
  );
}
