// A campaign's failed configs, one class at a time.
import { to } from "./address.js";
import { configChips } from "./config.js";
import { csvButton, pager, tabs } from "./controls.js";
import { el } from "./dom.js";
import { capitalised, count, plural, words } from "./format.js";
import { card, command, link, muted } from "./widgets.js";

const FAILURES_PER_PAGE = 3;

export async function loadFailures(api, campaign, query) {
  const classes = campaign.failures;
  const status = (classes.find((known) => known.status === query.failure) ?? classes[0])?.status;
  const path = `campaigns/${campaign.campaign}/failures`;
  const page =
    status && (await api(path, { status, limit: FAILURES_PER_PAGE, offset: query.failures }));
  return { classes, status, path, page };
}

function failure(item) {
  const address = to(`cells/${item.cell}`, { environment: item.environment, status: item.status });
  const others = item.trials > 1 && muted(` and ${plural(item.trials - 1, "other trial")}`);
  return el(
    "li",
    el(
      "header",
      configChips(item.config),
      el("span", link(address, `${item.label}, batch ${item.batch}`), others),
    ),
    el("pre.message", { tabindex: 0 }, item.message ?? "No message was recorded."),
    command(item.command),
  );
}

export function failuresCard({ classes, status, path, page }) {
  if (!page) return card({ title: "Failures", hint: "No config has failed." });
  const choices = classes.map((known) => [
    known.status,
    capitalised(words(known.status)),
    el(
      "span.tally",
      { title: `${plural(known.configs, "config")}, ${plural(known.trials, "trial")}` },
      count(known.configs),
    ),
  ]);
  return card(
    {
      title: "Failures",
      hint: "Configs that failed, and so cannot win. Each command tries one again, on a channel of its own.",
      actions: csvButton(path),
    },
    el("div.toolbar", tabs("failure", choices, status, "failures")),
    el("ul.failures", page.items.map(failure)),
    pager(page, "failures"),
  );
}
