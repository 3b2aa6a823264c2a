// Builds the page's parts. A string always becomes text, and never markup.

import { icon } from "./icons.js";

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

/**
 * What the server's messages have between backticks is set as code.
 * @param {"muted" | "warning" | "error"} kind
 * @param {string} text
 */
export function note(kind, text) {
  const parts = text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? make("code", {}, part) : part));
  return make("p", { className: kind, role: kind === "error" ? "alert" : null }, ...parts);
}

/** @param {(Node | string)[]} parts */
export const facts = (...parts) =>
  make("p", { className: "facts" }, ...parts.map((part) => (part instanceof Node ? part : make("span", {}, part))));

/** @param {string} label @param {() => void} onclick */
export const button = (label, onclick, className = "") =>
  make("button", { type: "button", name: label, className, onclick }, label);

/** @param {import("./icons.js").IconName} name @param {string} label @param {(event: MouseEvent) => void} onclick */
export const iconButton = (name, label, onclick) =>
  make(
    "button",
    { type: "button", name: label, className: "quiet", ariaLabel: label, title: label, onclick },
    icon(name),
  );

/**
 * Leaves an element alone if it has this text, so that a screen reader does not say it again.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Tells a screen reader of something that is otherwise only seen. @param {string} text */
export const announce = (text) => find("announcement", HTMLElement).replaceChildren(text);

/** Makes a text area as tall as its text, up to what its style allows. @param {HTMLTextAreaElement} area */
export function fitText(area) {
  area.style.height = "auto";
  area.style.height = `${area.scrollHeight + area.offsetHeight - area.clientHeight}px`;
}
