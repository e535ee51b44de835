// All that a page shows follows from its address, so every view can be shared as a link.

export function queryString(query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export function currentAddress() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path, query: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export const to = (path, query) => `#/${path}${queryString(query)}`;

// This page with other parameters; null removes one.
export function toVariant(changes) {
  const { path, query } = currentAddress();
  return to(path, { ...query, ...changes });
}

export const go = (address) => location.assign(address);
