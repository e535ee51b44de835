// The only way in which pages make elements. A string always becomes text, never markup.

const flatten = (children) =>
  [children].flat(Infinity).filter((child) => child != null && child !== false && child !== "");

// el("a.button", {href, onclick}, children...). The attributes are optional; null and false vanish.
export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice("on".length), value);
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...flatten(rest));
  return node;
}

export const joined = (items, separator) =>
  items.filter(Boolean).flatMap((item, index) => (index ? [separator, item] : [item]));

const identity = (node) => `${node.tagName} ${node.name || node.textContent}`;

// Replaces the children, keeping the focus and what was scrolled sideways.
export function swap(parent, children) {
  const focused = parent.contains(document.activeElement) && identity(document.activeElement);
  const scrolled = [...parent.querySelectorAll(".scroll")].map((node) => node.scrollLeft);
  parent.replaceChildren(...flatten(children));
  parent.querySelectorAll(".scroll").forEach((node, index) => {
    node.scrollLeft = scrolled[index] ?? 0;
  });
  if (!focused) return;
  [...parent.querySelectorAll("a, button, select")]
    .find((node) => identity(node) === focused)
    ?.focus({ preventScroll: true });
}
