// The small building blocks of every page.
import { el, joined } from "./dom.js";
import { age, words } from "./format.js";

const TONES = {
  good: ["done", "ok", "ready", "current"],
  active: ["running", "added", "faster"],
  warn: ["partial", "stale", "slow", "draining", "drained", "removed", "skipped", "disturbed"],
  bad: ["failed", "quarantined", "slower", "invalid"],
};
const COPIED_MS = 1500;

export function badge(state, fallbackTone = "plain") {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? fallbackTone;
  return el(`span.badge.${tone}`, words(state));
}

export const simulatedMark = (thing) =>
  thing.simulated && el("span.badge.simulated", { title: "Not timed on a real card" }, "simulated");

export const notice = (tone, ...children) => el(`div.notice.${tone}`, children);

export const simulatedNotice = (thing) =>
  thing.simulated &&
  notice(
    "simulated",
    el("strong", "Simulated. "),
    "These times did not come from a real card, and their files never get vLLM's names.",
  );

export const link = (href, ...children) => el("a", { href }, children);
export const muted = (...children) => el("span.muted", children);
export const withMarks = (...children) => el("span.marked", children);

export const moment = (timestamp) =>
  el("time", { datetime: timestamp, title: new Date(timestamp).toLocaleString() }, age(timestamp));

export function pageHead({ trail = [], title, marks, facts = [], actions }) {
  return el(
    "header.head",
    el(
      "div",
      trail.length > 0 && el("nav.trail", { "aria-label": "Trail" }, joined(trail, " / ")),
      el("div.title", el("h1", title), marks),
      facts.length > 0 &&
        el(
          "p.facts",
          facts.filter(Boolean).map((fact) => el("span", fact)),
        ),
    ),
    actions && el("div.actions", actions),
  );
}

export function card({ title, hint, actions }, ...children) {
  const heading = el("div", el("h2", title), hint && el("p.hint", hint));
  return el("section.card", el("header", heading, actions && el("div.actions", actions)), children);
}

// Each is [label, value, note?, tone?].
export function stats(...figures) {
  const stat = ([label, value, note, tone]) =>
    el("div", el("dt", label), el(`dd.value.${tone ?? ""}`, value), note && el("dd.note", note));
  return el("dl.stats", figures.filter(Boolean).map(stat));
}

export const progressBar = (fraction) =>
  el("progress", { max: 1, value: fraction ?? 0, "aria-label": "Progress" });

export function command(text) {
  // A line breaks between flags, not at their dashes.
  const code = el(
    "code",
    joined(
      text.split(/ (?=--)/).map((flag) => el("span", flag)),
      " ",
    ),
  );
  const copy = async ({ currentTarget: button }) => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
    } catch {
      // Plain HTTP beyond loopback has no clipboard.
      getSelection().selectAllChildren(code);
    }
  };
  return el("div.command", code, el("button.small", { type: "button", onclick: copy }, "Copy"));
}

export const emptyState = (title, text, ...more) =>
  el("div.empty", el("h2", title), el("p", text), more);

export const firstCampaign = () => command("tunefleet tune --model qwen3-8b-fp8 --out configs");
