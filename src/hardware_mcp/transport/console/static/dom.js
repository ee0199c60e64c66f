// Building nodes. Text only ever becomes a text node, and the page's policy forbids parsing any as HTML.

// These would let text read in another order than it has, or carry words that a model reads and a person cannot see.
const DECEIVING = /[\u202a-\u202e\u2066-\u2069\u200b\u2060-\u2064\ufeff\u{e0000}-\u{e01ef}]/gu;

function nodes(children) {
  const given = children.flat(Infinity).filter((each) => each != null && each !== false && each !== "");
  const spelt = (mark) => `\\u${mark.codePointAt(0).toString(16)}`;
  return given.map((each) => (each instanceof Node ? each : String(each).replace(DECEIVING, spelt)));
}

function build(create, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const node = create(tag || "div");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else node.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) node.classList.add(...classes);
  return fill(node, children);
}

/** `h("a.button", {href}, "text", child)`. Children that are null, false or empty are left out. */
export const h = (selector, ...children) => build((tag) => document.createElement(tag), selector, children);

export const svg = (selector, ...children) =>
  build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, children);

export function fill(node, ...children) {
  node.replaceChildren(...nodes(children));
  return node;
}

const drawn = new WeakMap();
const FOCUSABLE = "a[href], button, summary, input, select, [tabindex]";

/** Fills `node` anew only if `data` has changed, and puts the keyboard back on what it was on. */
export function redraw(node, data, draw) {
  const text = JSON.stringify(data);
  if (drawn.get(node) === text) return;
  drawn.set(node, text);
  const name = (each) => each.dataset.focus ?? each.getAttribute("href") ?? each.textContent;
  const focused = node.contains(document.activeElement) ? name(document.activeElement) : null;
  fill(node, draw(data));
  if (focused === null) return;
  [...node.querySelectorAll(FOCUSABLE)].find((each) => name(each) === focused)?.focus({ preventScroll: true });
}

export function download(name, type, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
