// The frame around the views: which one the address names, and the sidebar, which on a phone is a drawer.

import { find } from "./dom.js";
import { placeIcons } from "./icons.js";

const TITLES = { chat: "Chat", library: "Library", benchmarks: "Benchmarks" };
const main = find("main", HTMLElement);
const sidebar = find("sidebar", HTMLElement);
const opener = find("menu", HTMLButtonElement);
const closer = find("close-menu", HTMLButtonElement);

/** It has a `change` event whenever the address names another place. */
export const placeEvents = new EventTarget();

/** An address ends in `#/VIEW`, or in `#/chat/CONVERSATION`. */
export function place() {
  const [, name, conversation = ""] = location.hash.split("/");
  const view = /** @type {keyof typeof TITLES} */ (Object.hasOwn(TITLES, name) ? name : "chat");
  return { view, conversation };
}

/** @param {string} hash @param {{replaces?: boolean}} options */
export function go(hash, { replaces = false } = {}) {
  history[replaces ? "replaceState" : "pushState"](null, "", hash);
  showPlace();
}

export function showPlace() {
  const { view, conversation } = place();
  for (const name of Object.keys(TITLES)) {
    find(name, HTMLElement).hidden = name !== view;
    find(`to-${name}`, HTMLElement).ariaCurrent = name === view && !conversation ? "page" : null;
  }
  document.body.dataset.view = view;
  find("title", HTMLElement).textContent = TITLES[view];
  document.title = view === "chat" ? "snapserve" : `${TITLES[view]} · snapserve`;
  placeEvents.dispatchEvent(new Event("change"));
}

/** The prompt gets the focus only where that does not raise a keyboard over the page. */
export function focusContent() {
  const isTyping = place().view === "chat" && matchMedia("(pointer: fine)").matches;
  find(isTyping ? "prompt" : "main", HTMLElement).focus();
}

/** @param {boolean} isOpen */
function setDrawer(isOpen) {
  if (main.inert === isOpen) return;
  document.body.classList.toggle("has-drawer", isOpen);
  main.inert = isOpen;
  opener.ariaExpanded = String(isOpen);
  (isOpen ? closer : opener).focus();
}

placeIcons();
addEventListener("hashchange", showPlace);
opener.addEventListener("click", () => setDrawer(true));
closer.addEventListener("click", () => setDrawer(false));
find("shade", HTMLElement).addEventListener("click", () => setDrawer(false));
matchMedia("(max-width: 800px)").addEventListener("change", () => setDrawer(false));
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !document.querySelector("dialog[open]")) setDrawer(false);
});
// The drawer closes before a control in it acts, so that the control can move the focus to the content.
sidebar.addEventListener(
  "click",
  (event) => {
    const control = event.target instanceof Element && event.target.closest("a[href^='#'], #open-key, #skip");
    if (!control || event.ctrlKey || event.metaKey || event.shiftKey) return;
    setDrawer(false);
    if (control instanceof HTMLAnchorElement) {
      event.preventDefault();
      go(control.hash, { replaces: control.hash === location.hash });
    }
    focusContent();
  },
  { capture: true },
);
