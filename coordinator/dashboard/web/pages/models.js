import { to } from "../parts/address.js";
import { csvButton, pager } from "../parts/controls.js";
import { el } from "../parts/dom.js";
import { count } from "../parts/format.js";
import { figure, table, twoLines } from "../parts/table.js";
import {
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
  figure("Last tuned", "tuned_at", moment, { kind: "number.minor" }),
];

export default async function models({ api, query }) {
  const list = await api("models", { offset: query.offset, limit: 50 });
  const head = pageHead({
    title: "Models",
    facts: ["Each model that a campaign has tuned."],
    actions: list.total > 0 && csvButton("models"),
  });
  const body = list.total
    ? el("section.card", table(COLUMNS, list.items), pager(list))
    : emptyState(
        "No models yet",
        "Tune one by its name, or by the path of its config.json.",
        firstCampaign(),
      );
  return { title: "Models", content: [head, body] };
}
