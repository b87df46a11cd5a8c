// Building elements. Strings only ever become text nodes, so nothing that is shown can be markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | ((event: Event) => unknown)>} attributes A function is a listener.
 * @param {...Child} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/** @type {WeakMap<Element, string>} */
const sources = new WeakMap();

/**
 * Gives `parent` one child for each item. The child of an unchanged item stays, with its focus and its input.
 * @template T
 * @param {Element} parent
 * @param {T[]} items
 * @param {(item: T) => Element} render
 */
export function sync(parent, items, render) {
  const old = new Map([...parent.children].map((child) => [sources.get(child), child]));
  const children = items.map((item) => {
    const source = JSON.stringify(item);
    const child = old.get(source) ?? render(item);
    old.delete(source);
    sources.set(child, source);
    return child;
  });
  const kept = new Set(children);
  const hadFocus = parent.contains(document.activeElement);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  // Otherwise the next Tab could start again at the top of the page.
  if (hadFocus && document.activeElement === document.body)
    parent.closest("main")?.focus({ preventScroll: true });
  children.forEach((child, at) => {
    if (parent.children[at] !== child) parent.insertBefore(child, parent.children[at] ?? null);
  });
}
