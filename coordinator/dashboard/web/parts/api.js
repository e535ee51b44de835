import { queryString } from "./address.js";

export const MAX_ROWS = 1000;

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
    this.passing = status === 0 || status > 500;
  }
}

export const apiUrl = (path, query) => `api/v1/${path}${queryString(query)}`;

async function fetchJson(path, query, signal) {
  // A page opened as http://user:token@host/ may not fetch relative addresses.
  const url = new URL(apiUrl(path, query), location.origin + location.pathname);
  let response, body;
  try {
    response = await fetch(url, { signal });
    body = await response.json();
  } catch {
    throw new ApiError(0, "The dashboard's server does not answer.");
  }
  if (!response.ok) throw new ApiError(response.status, body.error);
  return body;
}

// api(path, query) gives a route's answer, and api.all(path, query) the items of all its pages.
export function apiFor(signal) {
  const api = (path, query) => fetchJson(path, query, signal);
  api.all = async (path, query) => {
    const items = [];
    for (let total = 1; items.length < total; ) {
      const page = await api(path, { ...query, limit: MAX_ROWS, offset: items.length });
      items.push(...page.items);
      total = page.total;
    }
    return items;
  };
  return api;
}
