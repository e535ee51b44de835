import { to } from "../parts/address.js";
import { place } from "../parts/campaign_table.js";
import { anyOr, select } from "../parts/controls.js";
import { el } from "../parts/dom.js";
import { releaseBody } from "../parts/release_body.js";
import { badge, link, moment, pageHead, simulatedMark } from "../parts/widgets.js";

export default async function releasePage(page) {
  const [number] = page.ids;
  const { model, kernel } = page.query;
  const { release, download, content } = await releaseBody(page, number, { model, kernel });
  const title = `Release ${number}`;
  const head = pageHead({
    trail: [link(to("releases"), "Releases"), number],
    title,
    marks: [release.current && badge("current"), simulatedMark(release)],
    facts: [
      place(release),
      release.campaign
        ? ["from ", link(to(`campaigns/${release.campaign}`), release.campaign_name)]
        : release.note,
      ["published ", moment(release.created_at)],
    ],
    actions: [
      release.parent &&
        el(
          "a.button",
          { href: to(`compare/${release.parent}/${number}`) },
          `Compare with ${release.parent}`,
        ),
      download,
    ],
  });
  const filters = [
    (model || release.models.length > 1) && select("model", "Model", anyOr(release.models), model),
    (kernel || release.kernels.length > 1) &&
      select("kernel", "Kernel", anyOr(release.kernels), kernel),
  ];
  return { title, content: [head, content(filters)] };
}
