// Asks the user a question in a modal dialog.

import { button, make } from "./dom.js";

/**
 * Gives whether the user agreed.
 * @param {string} title
 * @param {HTMLElement} body
 * @param {HTMLButtonElement} agree
 * @returns {Promise<boolean>}
 */
function ask(title, body, agree) {
  const choices = make(
    "div",
    { className: "choices" },
    button("Cancel", () => dialog.close()),
    agree,
  );
  const form = make("form", { method: "dialog" }, make("h2", {}, title), body, choices);
  const dialog = make("dialog", { className: "question", ariaLabel: title }, form);
  agree.value = "yes";
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === agree.value);
    };
  });
}

/** @param {string} title @param {string} consequence */
export const confirmDeletion = (title, consequence) =>
  ask(title, make("p", {}, consequence), make("button", { className: "primary danger" }, "Delete"));

/** Gives the new name, or an empty one if the user declined. @param {string} title @param {string} name */
export async function askForName(title, name) {
  const input = make("input", { value: name, ariaLabel: "Name", required: true, onfocus: () => input.select() });
  return (await ask(title, input, make("button", { className: "primary" }, "Rename"))) ? input.value.trim() : "";
}
