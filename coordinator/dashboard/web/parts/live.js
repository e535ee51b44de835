// Parts of a page that follow the database.
import { ApiError } from "./api.js";
import { el, swap } from "./dom.js";

export const POLL_MS = 2000;

export function showOutage(error) {
  const banner = document.getElementById("outage");
  banner.hidden = !error;
  banner.textContent = error ? `Not up to date, and trying again: ${error.message}` : "";
}

const pause = () => new Promise((resume) => setTimeout(resume, POLL_MS));

function isInUse(region) {
  const selection = getSelection();
  const selecting = !selection.isCollapsed && region.contains(selection.anchorNode);
  return selecting || region.querySelector("select:focus") !== null;
}

// `load` gives {name: data}, and `drawers` is {name: data => children}. Gives the first data and
// {name: element}; each element is drawn again when its data changes, while `goesOn(data)`.
export async function live(page, load, drawers, goesOn = () => true) {
  const names = Object.keys(drawers);
  const regions = Object.fromEntries(names.map((name) => [name, el("div.region")]));
  const drawn = {};
  const draw = (data) => {
    const changed = names.filter((name) => drawn[name] !== JSON.stringify(data[name]));
    const free = changed.filter((name) => !isInUse(regions[name]));
    for (const name of free) {
      swap(regions[name], drawers[name](data[name]));
      drawn[name] = JSON.stringify(data[name]);
    }
    return free.length < changed.length || goesOn(data);
  };
  const follow = async (more) => {
    while (more) {
      await pause();
      if (page.signal.aborted) return;
      if (document.hidden) continue;
      try {
        more = draw(await load());
        showOutage(null);
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        if (!page.signal.aborted) showOutage(error);
      }
    }
  };
  const data = await load();
  follow(draw(data));
  return { data, regions };
}
