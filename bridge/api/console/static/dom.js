// Building and updating elements. A string is always text, never markup.

export const byId = (id) => document.getElementById(id);

/** `h("a.link", {href}, "text")`. Attributes named `on...` are listeners; falsy children are dropped. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

export function icon(name) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const use = document.createElementNS(svg.namespaceURI, "use");
  use.setAttribute("href", `#i-${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add(`i-${name}`);
  svg.append(use);
  return svg;
}

const drawn = new WeakMap();

/** What `draw` gave for this owner and slot before, unless `state` has changed since. */
export function kept(owner, slot, state, draw) {
  if (!drawn.has(owner)) drawn.set(owner, new Map());
  const slots = drawn.get(owner);
  if (!slots.has(slot) || slots.get(slot).state !== state) slots.set(slot, { state, node: draw() });
  return slots.get(slot).node;
}

/** Like `replaceChildren`, but a child that stays keeps its focus, selection and scroll position. */
export function fill(parent, ...children) {
  const wanted = new Set(children.flat().filter(Boolean));
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
  return parent;
}

/** A click may put another button under the pointer. The same double click must not press it. */
export function ignoreSecondClicks() {
  let first;
  const listener = (event) => {
    const button = event.target.closest("button");
    if (event.detail <= 1) first = button;
    else if (button && button !== first) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  addEventListener("click", listener, { capture: true });
}
