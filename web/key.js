// The API key, and the form that asks for it.

import { find, setText } from "./dom.js";
import { lasting, ofThisTab } from "./preferences.js";

const form = find("key-form", HTMLFormElement);
const input = find("key", HTMLInputElement);
const keepsKey = find("keeps-key", HTMLInputElement);
const reason = find("key-reason", HTMLElement);
const closer = find("close-key", HTMLButtonElement);

/** It has a `change` event whenever the user gives a key. */
export const keyEvents = new EventTarget();

const key = () => ofThisTab.get("key") || lasting.get("key");

/** A header cannot hold other characters, and no key has any. */
export const credentials = () => new Headers(key() ? { authorization: `Bearer ${key().replace(/[^!-~]/g, "?")}` } : {});

/** @param {string} why @param {boolean} isRequired Whether nothing works without another key. */
export function askForKey(why, isRequired = false) {
  setText(reason, why);
  closer.hidden = isRequired;
  input.ariaInvalid = String(isRequired && Boolean(key()));
  if (form.hidden) {
    form.hidden = false;
    input.value = key();
    keepsKey.checked = Boolean(lasting.get("key"));
  } else if (isRequired) {
    // Every poll asks again, and must not take the focus.
    return;
  }
  input.focus();
}

/** Closes the form if it was open because the server refused the key. */
export function keyWasAccepted() {
  if (closer.hidden) close();
}

function close() {
  if (form.contains(document.activeElement)) find("main", HTMLElement).focus();
  form.hidden = true;
  closer.hidden = false;
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const given = input.value.trim();
  lasting.set("key", keepsKey.checked ? given : "");
  ofThisTab.set("key", keepsKey.checked ? "" : given);
  if (!closer.hidden) close();
  keyEvents.dispatchEvent(new Event("change"));
});
closer.addEventListener("click", close);
find("open-key", HTMLButtonElement).addEventListener("click", () => {
  if (closer.hidden) input.focus();
  else askForKey("Enter the key that this page sends. An empty one forgets it.");
});
