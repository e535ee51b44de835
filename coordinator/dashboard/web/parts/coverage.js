// Which models one release covers, and whether each is worth serving.

import { to } from "./address.js";
import { place } from "./campaign_table.js";
import { pager, select } from "./controls.js";
import { el } from "./dom.js";
import { count } from "./format.js";
import { table, twoLines } from "./table.js";
import { card, link, simulatedMark, withMarks } from "./widgets.js";

const ANSWERS_PER_PAGE = 4;

function covered(row) {
  if (row.complete) return twoLines(el("span.badge.active", "fully tuned"), `${row.cells} cells`);
  const gaps = ["missing", "stale", "imported", "wrong"].filter((name) => row[name]);
  return twoLines(
    el(`span.badge.${row.wrong ? "bad" : "warn"}`, `${count(row.tuned)} of ${count(row.cells)}`),
    gaps.map((name) => `${count(row[name])} ${name}`).join(", "),
  );
}

const advice = (row) =>
  twoLines(
    el(`span.badge.${row.advice === "serve" ? "good" : "plain"}`, row.advice ?? "not measured"),
    row.prediction,
  );

// The route gives a few models at a time, so a page takes several answers.
async function load(api, release, offset) {
  const ask = (start) => api(`releases/${release}/coverage`, { offset: start });
  const first = await ask(offset);
  const limit = ANSWERS_PER_PAGE * first.limit;
  const asked = [first];
  for (let at = offset + first.limit; at < Math.min(offset + limit, first.total); at += first.limit)
    asked.push(ask(at));
  const items = (await Promise.all(asked)).flatMap((answer) => answer.items);
  return { total: first.total, limit, offset, items };
}

export async function coverageCard({ api, query }) {
  const current = await api.all("releases", { current: true });
  const release =
    current.find((each) => `${each.release}` === query.release) ??
    current.find((each) => each.channel === "main") ??
    current[0];
  if (!release) return null;
  const page = await load(api, release.release, Number(query.covered) || 0);
  const name = ({ model, tp, ep }) =>
    twoLines(
      link(to("model", { name: model, tp, release: release.release }), model),
      `tp ${tp}${ep ? ", expert parallel" : ""}`,
    );
  const columns = [
    { name: "Model", kind: "name", show: name },
    { name: "Cells", kind: "prose", show: covered },
    { name: "Against stock", kind: "prose", show: advice },
  ];
  const places = current.map((each) => [each.release, place(each)]);
  return card(
    {
      title: withMarks("Ready to serve?", simulatedMark(release)),
      hint: `The cells that an export of each model needs, in release ${release.release}.`,
      actions: select("release", "On", places, release.release, (other) =>
        to("models", { release: other }),
      ),
    },
    el("div.stacked", table(columns, page.items)),
    pager(page, "covered"),
  );
}
