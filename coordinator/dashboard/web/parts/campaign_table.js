import { to } from "./address.js";
import { el } from "./dom.js";
import { count, duration, percent, times } from "./format.js";
import { figure, table, twoLines } from "./table.js";
import { badge, link, moment, progressBar, simulatedMark, withMarks } from "./widgets.js";

export const place = ({ device_model: device, channel }) =>
  `${device ?? "any device"}${channel === "main" ? "" : `, channel ${channel}`}`;

function name(campaign) {
  const title = link(to(`campaigns/${campaign.campaign}`), campaign.name);
  const kind = campaign.mode === "recheck" ? " · recheck" : "";
  return twoLines(
    withMarks(title, simulatedMark(campaign)),
    `#${campaign.campaign} · ${place(campaign)}${kind}`,
  );
}

function state(campaign) {
  if (campaign.state !== "running") return badge(campaign.state);
  const left =
    campaign.seconds_left == null ? "waiting" : `${duration(campaign.seconds_left)} left`;
  return el(
    "div.underway",
    progressBar(campaign.fraction),
    el("div.sub", `${percent(campaign.fraction ?? 0)} · ${left}`),
  );
}

const cells = (campaign) =>
  campaign.cells_done === campaign.cells
    ? count(campaign.cells)
    : `${count(campaign.cells_done)} / ${count(campaign.cells)}`;

const release = ({ release: number }) =>
  number ? link(to(`releases/${number}`), `${number}`) : "–";

export const campaignTable = (campaigns) =>
  table(
    [
      { name: "Campaign", kind: "name", show: name },
      { name: "State", show: state },
      figure("Speed-up", "mean_speedup", times, {
        kind: "number.strong",
        title: "Geometric mean over the default",
      }),
      { name: "Cells", kind: "number.minor", show: cells },
      figure("Trials", "trials", count, { kind: "number.minor" }),
      figure("Time", "elapsed_seconds", duration, { kind: "number.minor" }),
      { name: "Release", kind: "number.minor", show: release },
      figure("Started", "created_at", moment, { kind: "number.minor" }),
    ],
    campaigns,
  );
