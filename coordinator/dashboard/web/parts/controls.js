// Controls change the address, and the page is drawn again from that.
import { go, toVariant } from "./address.js";
import { apiUrl } from "./api.js";
import { el } from "./dom.js";
import { count } from "./format.js";

// `choices` is [[value, text]]. By default a choice sets the parameter `name` and leaves the page.
export function select(name, label, choices, chosen, addressOf) {
  const address = addressOf ?? ((value) => toVariant({ [name]: value, offset: null }));
  const option = ([value, text]) =>
    el("option", { value, selected: String(value) === String(chosen ?? "") }, text);
  const onchange = (event) => go(address(event.target.value));
  return el(
    "label.select",
    el("span", label),
    el("select", { name, onchange }, choices.map(option)),
  );
}

export const anyOr = (values, text = String) => [["", "all"], ...values.map((v) => [v, text(v)])];

// Links side by side, of which one is chosen. `resets` names the offset that they clear.
export function tabs(name, choices, chosen, resets = "offset") {
  const tab = ([value, ...text]) => {
    const href = toVariant({ [name]: value, [resets]: null });
    return el("a", { href, "aria-current": String(value === (chosen ?? "")) }, text);
  };
  return el("nav.tabs", choices.map(tab));
}

function showTopOfCard(event) {
  const card = event.currentTarget.closest(".card");
  if (card.getBoundingClientRect().top < 0) card.scrollIntoView();
}

export function pager({ total, limit, offset }, name = "offset") {
  if (total <= limit && offset === 0) return null;
  const step = (text, start, possible) =>
    possible
      ? el(
          "a.button.small",
          { href: toVariant({ [name]: start || null }), onclick: showTopOfCard },
          text,
        )
      : el("span.button.small.disabled", text);
  const last = Math.min(offset + limit, total);
  return el(
    "nav.pager",
    { "aria-label": "Pages" },
    el("span", `${count(Math.min(offset + 1, last))}–${count(last)} of ${count(total)}`),
    step("Previous", Math.max(Math.min(offset, total) - limit, 0), offset > 0),
    step("Next", last, last < total),
  );
}

export const csvButton = (path, query) =>
  el("a.button.small", { href: apiUrl(path, { ...query, format: "csv" }), download: true }, "CSV");
