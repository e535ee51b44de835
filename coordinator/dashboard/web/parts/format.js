// Figures as text. An unknown one is a dash.

const known = (format) => (value) => (value == null ? "–" : format(value));
const threeDigits = (value) => value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);

export const count = known((value) => Math.round(value).toLocaleString("en-US"));
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const times = known((value) => `${value.toFixed(2)}×`);
export const percent = known((value) => `${Math.round(value * 100)}%`);
export const exponent = known((value) => value.toExponential(1));
export const withUnit = (value, unit) => (value == null ? "–" : `${count(value)} ${unit}`);
export const seconds = known((value) => `${value.toFixed(2)} s`);
export const rate = known((value) => (value >= 100 ? count(value) : value.toFixed(1)));
export const words = (name) => name.replaceAll("_", " ");
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const latency = known((us) =>
  us >= 999.5 ? `${threeDigits(us / 1000)} ms` : `${threeDigits(us)} µs`,
);

export const change = known((ratio) => {
  const share = Math.abs(ratio - 1) * 100;
  return `${ratio < 1 ? "−" : "+"}${share.toFixed(share < 10 ? 1 : 0)}%`;
});

export const duration = known((seconds) => {
  if (seconds < 9.95) return `${Number(seconds.toFixed(seconds < 1 ? 2 : 1))} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  const [large, small, units] =
    whole < 3600
      ? [Math.floor(whole / 60), whole % 60, ["min", "s"]]
      : [Math.floor(whole / 3600), Math.floor((whole % 3600) / 60), ["h", "min"]];
  return `${large} ${units[0]}${small ? ` ${small} ${units[1]}` : ""}`;
});

export function age(timestamp) {
  const minutes = Math.floor((Date.now() - new Date(timestamp)) / 60000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(timestamp).toLocaleDateString("en-US", { dateStyle: "medium" });
}

export function toolchain({ driver, toolchain: versions }) {
  const parts = Object.entries({ ...(driver && { driver }), ...versions });
  return parts.map(([name, version]) => `${name} ${version}`).join(", ");
}

// "o_proj, down_proj", or with their models where the page is not about one.
export function layers(uses, withModels) {
  const names = (key) => [...new Set(uses.map(key))].join(", ");
  const parts = [withModels && names((use) => use.model), names((use) => use.layer)];
  return parts.filter(Boolean).join(": ");
}
