// What the pages of a release and of a model share: the figures, the heat map and the downloads.
import { apiUrl } from "./api.js";
import { csvButton } from "./controls.js";
import { el } from "./dom.js";
import { count, plural, times } from "./format.js";
import { heatMap, SHAPES_PER_PAGE } from "./heatmap.js";
import { proofCards } from "./proofs.js";
import { command, emptyState, notice, simulatedNotice, stats } from "./widgets.js";

const PROOFS_SHOWN = 5;

const quoted = (word) => (/^[\w.-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

const staleNotice = (release) =>
  release.stale > 0 &&
  release.current &&
  notice(
    "warn",
    el(
      "p",
      `${plural(release.stale, "cell")} went stale: the driver, the compiler or the kernel has changed since. To time them again:`,
    ),
    command(
      `tunefleet recheck --device ${quoted(release.device_model)} --channel ${quoted(release.channel)}`,
    ),
  );

// Green means better than stock.
const verdictNotices = ({ items }) =>
  items.map(({ advice, text, parts, prediction }) =>
    notice(
      advice === "serve" ? "good" : "plain",
      el("p", el("strong", text), " ", [...parts.map((part) => part.text), prediction].join(" ")),
    ),
  );

const figures = (release) =>
  stats(
    ["Mean speed-up", times(release.mean_speedup), "over the default"],
    release.shipped > 0 && [
      "Over vLLM's own",
      times(release.mean_over_shipped),
      `on ${plural(release.shipped, "shipped cell")}`,
    ],
    ["Best speed-up", times(release.best_speedup), "on one cell"],
    [
      "Entries",
      count(release.entries),
      release.imported
        ? `${count(release.imported)} imported`
        : `in ${plural(release.files, "file")}`,
    ],
    ["Missing", count(release.missing), "cells without a winner", release.missing && "warn"],
    ["Stale", count(release.stale), "from an older toolchain", release.stale && "warn"],
  );

// `selection` is {model, tp, kernel}, each optional.
export async function releaseBody({ api, query }, number, selection) {
  const path = `releases/${number}`;
  const [release, shapes, proofs, verdicts] = await Promise.all([
    api(path, selection),
    api(`${path}/shapes`, { ...selection, limit: SHAPES_PER_PAGE, offset: query.offset }),
    api(`${path}/proofs`, { model: selection.model, tp: selection.tp, limit: PROOFS_SHOWN }),
    api(`${path}/verdicts`, { model: selection.model, tp: selection.tp }),
  ]);
  const href = apiUrl(`${path}/files`, selection);
  const download =
    release.files > 0 &&
    el(
      "a.button.primary",
      { href, download: true },
      `Download ${plural(release.files, "JSON file")}`,
    );
  const map = (filters) =>
    heatMap(shapes, query, {
      source: { release: number },
      aboutOneModel: Boolean(selection.model) || release.models.length === 1,
      actions: [filters, csvButton(`${path}/entries`, selection)],
    });
  const content = (filters) => [
    simulatedNotice(release),
    verdictNotices(verdicts),
    figures(release),
    staleNotice(release),
    proofCards(proofs.items),
    shapes.total
      ? map(filters)
      : emptyState("No shapes", "This release holds nothing of the kind."),
  ];
  return { release, download, content };
}
