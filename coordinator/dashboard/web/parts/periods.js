// A span of time in a page's address: ?last=DAYS, or ?since and ?until as the API takes them.

import { toVariant } from "./address.js";
import { select } from "./controls.js";

const DAY_MS = 86_400_000;
const LAST = [
  ["0.5", "last 12 hours"],
  ["1", "last 24 hours"],
  ["7", "last 7 days"],
  ["30", "last 30 days"],
  ["365", "last year"],
];

// Without `usual`, no choice means all time.
export function period(query, usual = "") {
  const fixed = query.since || query.until;
  const last = LAST.some(([days]) => days === query.last) ? query.last : usual;
  const since = last ? new Date(Date.now() - last * DAY_MS).toISOString() : null;
  const choices = [
    ...(fixed ? [["fixed", `${query.since ?? "…"} to ${query.until ?? "now"}`]] : []),
    ...(usual ? [] : [["", "any"]]),
    ...LAST,
  ];
  const address = (days) => toVariant({ last: days, since: null, until: null, offset: null });
  return {
    span: fixed ? { since: query.since, until: query.until } : { since },
    control: select("last", "Time", choices, fixed ? "fixed" : last, address),
  };
}
