// A config's parameters, in the order and with the short names that kernel authors use.
import { el } from "./dom.js";

const ORDER = [/^BLOCK_SIZE_M$/, /^BLOCK_SIZE_N$/, /^BLOCK/, /^[A-Z]/, /warps/, /^num_/, /./];
const rank = (name) => ORDER.findIndex((pattern) => pattern.test(name));

export const inOrder = (names) => [...new Set(names)].sort((a, b) => rank(a) - rank(b));

export const parameterNames = (configs) =>
  inOrder(configs.flatMap((config) => Object.keys(config ?? {})));

export const shortName = (name) => name.replace(/^(B)LOCK_SIZE_|^(G)ROUP_SIZE_|^num_/, "$1$2");

export const configText = (config) =>
  parameterNames([config])
    .map((name) => `${shortName(name)} ${config[name]}`)
    .join(", ");

// Values that differ in `earlier` stand out, after the value that they replace.
export function configChips(config, earlier) {
  const chip = (name) => {
    const changed = earlier && earlier[name] !== config[name];
    const value = `${changed ? `${earlier[name] ?? "–"} → ` : ""}${config[name]}`;
    return el(
      `span.chip.${changed ? "changed" : ""}.${name.startsWith("BLOCK") ? "size" : ""}`,
      { title: name },
      shortName(name),
      el("b", value),
    );
  };
  return config ? el("span.chips", parameterNames([config]).map(chip)) : "–";
}
