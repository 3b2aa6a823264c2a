// Builds the page's parts. A string always becomes text, and never markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function find(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no #${id}`);
  return element;
}

/** @param {string} kind @param {string} text */
export const badge = (kind, text) => make("span", { className: `badge ${kind}` }, text);

/** @param {"muted" | "warning" | "error"} kind @param {string} text */
export const note = (kind, text) => make("p", { className: kind }, text);

/** @param {(Node | string)[]} parts */
export const facts = (...parts) =>
  make("p", { className: "facts" }, ...parts.map((part) => (part instanceof Node ? part : make("span", {}, part))));

/** @param {number} value */
export const figure = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });
