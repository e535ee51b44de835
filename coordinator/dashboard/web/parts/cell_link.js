// The link to the cell that a row of a list is about.

import { to } from "./address.js";
import { link } from "./widgets.js";

export const cellLink = (row, environment = row.environment) =>
  link(to(`cells/${row.cell}`, { environment }), `${row.label}, batch ${row.batch}`);
