// Builds and updates elements. A string is only ever a text node or an attribute's value, and never markup.

const SVG_TAGS = new Set(["svg", "path", "rect"]);

/** `h("td.number", {title}, ...children)`. Children that are null, false or empty are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

/** What a control does. A control is never changed into one that does something else. */
const meaning = (node) => node.dataset?.key ?? node.getAttribute?.("href");

/** Changes only what differs, so that a selection, the focus and scroll positions outlive a refresh. */
export function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || meaning(old) !== meaning(fresh)) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
  news.forEach((node, index) => (olds[index] ? patch(olds[index], node) : old.append(node)));
  for (const node of olds.slice(news.length)) node.remove();
}

/** Puts this in place of the page's content. The focus follows its control, and goes if that does. */
export function show(main) {
  const focused = document.activeElement;
  patch(document.getElementById("status"), main);
  if (focused.isConnected) return;
  const controls = [...document.querySelectorAll(`#status ${focused.localName}`)];
  controls.find((one) => meaning(one) === meaning(focused))?.focus({ preventScroll: true });
}

/** The names of the parts that the reader has opened. */
export const expanded = new Set();

export const toggle = (name, label, isOpen = expanded.has(name)) =>
  h("button.more", { "data-key": name, "data-expand": name, "aria-expanded": isOpen }, label);

/** The first few items, unless their list is expanded, and the button that switches between the two. */
export function folded(name, items, most) {
  if (items.length <= most) return [items, null];
  const open = expanded.has(name);
  const label = open ? "Show fewer" : `Show all ${items.length.toLocaleString("en")}`;
  return [open ? items : items.slice(0, most), toggle(name, label)];
}
