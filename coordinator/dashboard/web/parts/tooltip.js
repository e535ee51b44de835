import { swap } from "./dom.js";

const GAP = 8;
const tooltip = document.getElementById("tooltip");

function hide() {
  tooltip.hidden = true;
}

function show(anchor, children) {
  swap(tooltip, children);
  tooltip.hidden = false;
  const box = anchor.getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const centred = box.left + (box.width - width) / 2;
  const left = Math.max(GAP, Math.min(centred, document.body.clientWidth - width - GAP));
  const top = box.top > height + 2 * GAP ? box.top - height - GAP : box.bottom + GAP;
  tooltip.style.translate = `${Math.round(left)}px ${Math.round(top)}px`;
}

// Attributes for `el` that show `draw()` under the pointer or the focus.
export function explained(draw) {
  const enter = (event) => show(event.currentTarget, draw());
  return { onmouseenter: enter, onfocus: enter, onmouseleave: hide, onblur: hide };
}

addEventListener("hashchange", hide);
addEventListener("scroll", hide, { capture: true, passive: true });
