import { toVariant } from "./address.js";
import { el } from "./dom.js";

function heading(column, sorting) {
  const sorted = column.sort && column.sort === sorting.sort;
  const order = sorted && sorting.order === "asc" ? "desc" : "asc";
  const href = column.sort && toVariant({ sort: column.sort, order, offset: null });
  return el(
    `th.${column.kind ?? ""}`,
    { scope: "col", title: column.title, "aria-sort": sorted && `${sorting.order}ending` },
    href ? el("a", { href }, column.name) : column.name,
  );
}

// A column is {name, show: row => children, kind?: its classes, sort?: the API's key, title?}.
export function table(columns, rows, sorting = {}) {
  const shown = columns.filter(Boolean);
  const field = (column, row) =>
    el(`td.${column.kind ?? ""}`, { "data-name": column.name }, column.show(row));
  const line = (row) =>
    el(
      "tr",
      shown.map((column) => field(column, row)),
    );
  const head = el(
    "thead",
    el(
      "tr",
      shown.map((column) => heading(column, sorting)),
    ),
  );
  return el("div.scroll", el("table.list", head, el("tbody", rows.map(line))));
}

export const figure = (name, key, format, more) => ({
  name,
  kind: "number",
  show: (row) => format(row[key]),
  ...more,
});

// A column that appears only if some row has a value.
export const figureIfAny = (rows, name, key, ...rest) =>
  rows.some((row) => row[key] != null) && figure(name, key, ...rest);

export const twoLines = (first, second) => [el("div", first), second && el("div.sub", second)];
