import { campaignTable } from "../parts/campaign_table.js";
import { anyOr, csvButton, pager, select } from "../parts/controls.js";
import { el } from "../parts/dom.js";
import { live } from "../parts/live.js";
import { period } from "../parts/periods.js";
import { emptyState, firstCampaign, pageHead } from "../parts/widgets.js";

const STATES = ["running", "paused", "done", "partial", "cancelled", "failed"];

export default async function campaigns(page) {
  const { state, device, offset } = page.query;
  const { span, control } = period(page.query);
  const load = async () => ({
    list: await page.api("campaigns", { state, device, ...span, offset, limit: 25 }),
  });
  const nothing = () =>
    state || device || span.since || span.until
      ? emptyState("No such campaigns", "None fits this filter.")
      : emptyState(
          "No campaigns yet",
          "Start one with the same --state or --db, and it appears here as it runs.",
          firstCampaign(),
        );
  const list = (found) =>
    found.total ? el("section.card", campaignTable(found.items), pager(found)) : nothing();
  const { regions } = await live(page, load, { list });
  const head = pageHead({
    title: "Campaigns",
    facts: [device ? `On ${device}` : "Each tuning run, as it happens."],
    actions: [
      select("state", "State", anyOr(STATES), state),
      control,
      csvButton("campaigns", { state, device, ...span }),
    ],
  });
  return { title: "Campaigns", content: [head, regions.list] };
}
