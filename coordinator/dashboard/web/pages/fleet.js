import { to } from "../parts/address.js";
import { csvButton, pager } from "../parts/controls.js";
import { el } from "../parts/dom.js";
import { count, plural, rate, toolchain, withUnit } from "../parts/format.js";
import { live } from "../parts/live.js";
import { table, twoLines } from "../parts/table.js";
import {
  badge,
  card,
  command,
  emptyState,
  link,
  moment,
  pageHead,
  simulatedMark,
  stats,
  withMarks,
} from "../parts/widgets.js";

// The last readings of a card that has left say nothing of it now.
const reading = (name, show) => ({
  name,
  kind: "number",
  show: (each) => (each.state === "offline" ? null : show(each)),
});

function state(each) {
  const doing =
    each.campaign &&
    each.state === "ready" &&
    link(to(`campaigns/${each.campaign}`), `campaign ${each.campaign}`);
  const seen = each.state === "offline" && ["last seen ", moment(each.seen_at)];
  return twoLines(withMarks(badge(each.state), doing), each.reason ?? seen);
}

const COLUMNS = [
  {
    name: "Card",
    kind: "name",
    show: (each) =>
      twoLines(link(to(`cards/${each.card}`), each.host), el("code.whole", each.uuid)),
  },
  { name: "State", kind: "prose", show: state },
  {
    name: "Device",
    kind: "prose",
    show: (each) => twoLines(withMarks(each.device_name, simulatedMark(each)), toolchain(each)),
  },
  reading("Clock", (each) =>
    twoLines(withUnit(each.clock_mhz, "MHz"), each.throttle && `throttled: ${each.throttle}`),
  ),
  reading("Temperature", (each) => withUnit(each.temperature_c, "°C")),
  reading("Power", (each) => withUnit(each.power_w, "W")),
  reading("Trials/s", (each) => rate(each.trials_per_second)),
];

function figures(fleet) {
  const { ready = 0, quarantined = 0, slow = 0, offline = 0 } = fleet.states;
  return stats(
    [
      "Ready",
      count(ready),
      `of ${plural(fleet.cards, "card")} on ${plural(fleet.hosts, "host")}`,
      ready && "accent",
    ],
    ["Quarantined", count(quarantined), `and ${count(slow)} slow`, quarantined && "bad"],
    ["Offline", count(offline), "seen before"],
    ["Throughput", rate(fleet.trials_per_second), ["trials a second ", simulatedMark(fleet)]],
    ["Hottest card", withUnit(fleet.hottest_c, "°C"), "of those connected"],
  );
}

export default async function fleetPage(page) {
  const { device, offset } = page.query;
  const load = async () => {
    const [fleet, cards] = await Promise.all([
      page.api("fleet"),
      page.api("cards", { device, offset, limit: 64 }),
    ]);
    return { fleet, cards };
  };
  const nothing = () =>
    emptyState(
      "No cards yet",
      "A card appears once it has run a campaign, or when its worker joins a cluster:",
      command("tunefleet worker --coordinator tcp://HOST:7070 --key worker.key"),
    );
  const heading = {
    title: "Cards",
    hint: "Those in trouble come first.",
    actions: csvButton("cards", { device }),
  };
  const { regions } = await live(page, load, {
    fleet: (fleet) => fleet.cards > 0 && figures(fleet),
    cards: (cards) =>
      cards.total
        ? card(heading, el("div.stacked", table(COLUMNS, cards.items)), pager(cards))
        : nothing(),
  });
  const head = pageHead({ title: "Fleet", facts: ["Each card's state and health, live."] });
  return { title: "Fleet", content: [head, regions.fleet, regions.cards] };
}
