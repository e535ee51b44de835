import { to } from "../parts/address.js";
import { csvButton, pager } from "../parts/controls.js";
import { coverageCard } from "../parts/coverage.js";
import { count } from "../parts/format.js";
import { figure, table, twoLines } from "../parts/table.js";
import {
  card,
  emptyState,
  firstCampaign,
  link,
  moment,
  pageHead,
  simulatedMark,
  withMarks,
} from "../parts/widgets.js";

const name = (model) =>
  twoLines(
    withMarks(link(to("model", { name: model.model }), model.model), simulatedMark(model)),
    model.device_models.join(", "),
  );

const COLUMNS = [
  { name: "Model", kind: "name", show: name },
  figure("Tensor parallel", "tp", (sizes) => sizes.join(", ")),
  figure("Campaigns", "campaigns", count, { kind: "number.minor" }),
  figure("Last tuned", "tuned_at", (at) => (at ? moment(at) : "never"), { kind: "number.minor" }),
];

export default async function models(page) {
  const [list, coverage] = await Promise.all([
    page.api("models", { offset: page.query.offset, limit: 50 }),
    coverageCard(page),
  ]);
  const head = pageHead({
    title: "Models",
    facts: ["Each model that a campaign has tuned."],
    actions: list.total > 0 && csvButton("models"),
  });
  const body = list.total
    ? [coverage, card({ title: "On all devices" }, table(COLUMNS, list.items), pager(list))]
    : emptyState(
        "No models yet",
        "Tune one by its name, or by the path of its config.json.",
        firstCampaign(),
      );
  return { title: "Models", content: [head, body] };
}
