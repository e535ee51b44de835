import { to } from "../parts/address.js";
import { pager, tabs } from "../parts/controls.js";
import { el } from "../parts/dom.js";
import { capitalised, plural } from "../parts/format.js";
import { table, twoLines } from "../parts/table.js";
import { badge, emptyState, link, pageHead, simulatedMark, withMarks } from "../parts/widgets.js";

const ADDRESSES = {
  model: ({ name }) => to("model", { name }),
  shape: ({ id }) => to(`shapes/${id}`),
  kernel: ({ name }) => to("search", { q: name, kind: "shape" }),
  device: ({ name }) => to("releases", { device: name }),
  campaign: ({ id }) => to(`campaigns/${id}`),
};
const EXAMPLE =
  "Try a model (qwen), a shape (4096x7168 or N=576), a kernel (moe) or a device (b70), or several at once.";

const match = (found) =>
  twoLines(
    withMarks(link(ADDRESSES[found.kind](found), found.name), simulatedMark(found)),
    found.detail,
  );

const COLUMNS = [
  { name: "Kind", kind: "tight", show: (found) => badge(found.kind) },
  { name: "Match", kind: "name", show: match },
];

export default async function search({ api, query: { q, kind, offset } }) {
  if (!q)
    return {
      title: "Search",
      content: [pageHead({ title: "Search" }), emptyState("What are you looking for?", EXAMPLE)],
    };
  const found = await api("search", { q, kind, offset, limit: 30 });
  const kinds = [
    ["", "All"],
    ...Object.keys(ADDRESSES).map((name) => [name, `${capitalised(name)}s`]),
  ];
  const head = pageHead({
    title: "Search",
    facts: [`${plural(found.total, "result")} for “${q}”`],
    actions: tabs("kind", kinds, kind),
  });
  const body = found.total
    ? el("section.card", table(COLUMNS, found.items), pager(found))
    : emptyState("Nothing found", EXAMPLE);
  return { title: `Search for ${q}`, content: [head, body] };
}
