// Updates parts of the page and leaves the rest in place, so that the focus and a selection survive.

/**
 * Gives an element these children, and moves none that is already where it belongs.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Fills an element anew if its state has changed. The focus goes to the control of the same name, or else to the first.
 * @param {Element} element
 * @param {unknown} state All that `draw` depends on.
 * @param {() => (Node | string)[]} draw
 */
export function redraw(element, state, draw) {
  const signature = JSON.stringify(state);
  if (drawnFrom.get(element) === signature) return;
  drawnFrom.set(element, signature);
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  element.replaceChildren(...draw());
  if (!focused) return;
  const controls = [...element.querySelectorAll("a, button, input, select, textarea")];
  const heir = controls.find((control) => control.getAttribute("name") === focused.getAttribute("name")) ?? controls[0];
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * Keeps a list in step with its items. Each has one `li` for as long as its key is listed.
 * @template Item
 * @param {HTMLElement} list
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 * @param {(item: Item) => (Node | string)[]} draw It may depend on nothing but the item.
 */
export function redrawList(list, items, keyOf, draw) {
  const known = new Map([...list.children].map((row) => [row.getAttribute("data-key"), row]));
  const rows = items.map((item) => {
    const row = known.get(keyOf(item)) ?? document.createElement("li");
    row.setAttribute("data-key", keyOf(item));
    redraw(row, item, () => draw(item));
    return row;
  });
  arrange(list, rows);
}

/**
 * Makes one node's content equal to another's, whose children it may take.
 * @param {Node} shown
 * @param {Node} wanted
 */
export function morph(shown, wanted) {
  const olds = [...shown.childNodes];
  const news = [...wanted.childNodes];
  olds.slice(news.length).forEach((node) => node.remove());
  news.forEach((node, index) => {
    const old = olds[index];
    if (!old) {
      shown.appendChild(node);
    } else if (old instanceof Text && node instanceof Text && node.data.startsWith(old.data)) {
      if (node.length > old.length) old.appendData(node.data.slice(old.length));
    } else if (!old.isEqualNode(node)) {
      if (old.cloneNode().isEqualNode(node.cloneNode())) morph(old, node);
      else old.replaceWith(node);
    }
  });
}
