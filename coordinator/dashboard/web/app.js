// Shows the page that the address names. A page is a function from the address to {title, content}.
import campaign from "./pages/campaign.js";
import campaigns from "./pages/campaigns.js";
import cardPage from "./pages/card.js";
import cell from "./pages/cell.js";
import compare from "./pages/compare.js";
import fleet from "./pages/fleet.js";
import model from "./pages/model.js";
import models from "./pages/models.js";
import regressions from "./pages/regressions.js";
import release from "./pages/release.js";
import releases from "./pages/releases.js";
import search from "./pages/search.js";
import shape from "./pages/shape.js";
import { currentAddress, to } from "./parts/address.js";
import { ApiError, apiFor } from "./parts/api.js";
import { el, swap } from "./parts/dom.js";
import { POLL_MS, showOutage } from "./parts/live.js";
import { emptyState } from "./parts/widgets.js";

const PAGES = [
  [/^(?:campaigns)?$/, campaigns, "campaigns"],
  [/^campaigns\/(\d+)$/, campaign, "campaigns"],
  [/^releases$/, releases, "releases"],
  [/^releases\/(\d+)$/, release, "releases"],
  [/^compare\/(\d+)\/(\d+)$/, compare, "releases"],
  [/^models$/, models, "models"],
  [/^model$/, model, "models"],
  [/^shapes\/(\d+)$/, shape],
  [/^cells\/(\d+)$/, cell],
  [/^fleet$/, fleet, "fleet"],
  [/^cards\/(\d+)$/, cardPage, "fleet"],
  [/^regressions$/, regressions, "regressions"],
  [/^search$/, search],
];
const TYPING_PAUSE_MS = 200;

const main = document.querySelector("main");
const searchForm = document.getElementById("search");
let visit = new AbortController();
let shownPath = null;

function failurePage(error) {
  const titles = { 400: "This link is malformed", 404: "Not found" };
  const title = error.passing
    ? "Waiting for an answer"
    : (titles[error.status] ?? "Something broke");
  const next = error.passing
    ? el("p", "This page keeps trying.")
    : el("a.button", { href: to("campaigns") }, "Go to the campaigns");
  return { title, content: emptyState(title, error.message, next) };
}

async function build(draw, page) {
  try {
    if (!draw) throw new ApiError(404, "The dashboard has no such page.");
    return await draw(page);
  } catch (error) {
    if (page.signal.aborted) return null;
    if (!(error instanceof ApiError)) console.error(error);
    if (error.passing) setTimeout(() => page.signal.aborted || show(), POLL_MS);
    return failurePage(error);
  }
}

async function show() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const { path, query } = currentAddress();
  const [pattern, draw, section] = PAGES.find(([candidate]) => candidate.test(path)) ?? [];
  main.setAttribute("aria-busy", "true");
  const ids = pattern?.exec(path).slice(1);
  const view = await build(draw, { ids, query, signal, api: apiFor(signal) });
  if (signal.aborted) return;

  showOutage(null);
  document.title = `${view.title} · tunefleet`;
  for (const link of document.querySelectorAll(".top nav a"))
    link.ariaCurrent = link.hash === to(section) ? "page" : null;
  if (path !== "search" || document.activeElement !== searchForm.q)
    searchForm.q.value = query.q ?? "";
  if (path !== shownPath) {
    main.replaceChildren();
    scrollTo(0, 0);
  }
  swap(main, view.content);
  shownPath = path;
  main.dataset.shown = location.hash;
  main.setAttribute("aria-busy", "false");
}

function submitSearch() {
  const target = to("search", { q: searchForm.q.value.trim() });
  if (currentAddress().path === "search") location.replace(target);
  else location.assign(target);
}

let typing;
searchForm.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(submitSearch, TYPING_PAUSE_MS);
});
searchForm.addEventListener("submit", (event) => {
  event.preventDefault();
  clearTimeout(typing);
  submitSearch();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  searchForm.q.select();
});
addEventListener("hashchange", show);
addEventListener("themechange", show);
show();
