import { to } from "../parts/address.js";
import { ApiError } from "../parts/api.js";
import { campaignTable, place } from "../parts/campaign_table.js";
import { anyOr, pager, select } from "../parts/controls.js";
import { releaseBody } from "../parts/release_body.js";
import { card, emptyState, link, pageHead, simulatedMark } from "../parts/widgets.js";

export default async function modelPage(page) {
  const { api, query } = page;
  const { name, tp } = query;
  const [models, campaigns, current] = await Promise.all([
    api("models", { model: name }),
    api("campaigns", { model: name, limit: 5, offset: query.campaigns }),
    api.all("releases", { current: true }),
  ]);
  const [model] = models.items;
  if (!name || !model)
    throw new ApiError(404, `No campaign has tuned a model named “${name ?? ""}”.`);

  const trail = [link(to("models"), "Models"), name];
  const history = card(
    { title: "Campaigns" },
    campaignTable(campaigns.items),
    pager(campaigns, "campaigns"),
  );
  const number = query.release ?? model.release;
  if (!number) {
    const waiting = emptyState(
      "No release yet",
      "One appears here when a campaign for this model ends.",
    );
    return {
      title: name,
      content: [pageHead({ trail, title: name, marks: simulatedMark(model) }), waiting, history],
    };
  }

  const { release, download, content } = await releaseBody(page, number, { model: name, tp });
  const others = current.filter((other) => other.release !== release.release);
  const head = pageHead({
    trail,
    title: name,
    marks: simulatedMark(release),
    facts: [
      place(release),
      link(to(`releases/${number}`), `release ${number}`),
      `tp ${tp ?? model.tp.join(", ")}`,
    ],
    actions: [
      others.length > 0 &&
        select(
          "release",
          "On",
          [release, ...others].map((each) => [each.release, place(each)]),
          number,
        ),
      model.tp.length > 1 && select("tp", "TP", anyOr(model.tp), tp),
      download,
    ],
  });
  return { title: name, content: [head, content(), history] };
}
