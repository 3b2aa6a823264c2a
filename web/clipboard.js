// Copies text. Over plain HTTP there is no `navigator.clipboard`, so the older command stands in.

import { announce, make } from "./dom.js";

const FEEDBACK_MS = 2000;

/** @param {string} text */
function copyByCommand(text) {
  const focused = document.activeElement;
  const area = make("textarea", { className: "unseen", value: text, readOnly: true });
  document.body.append(area);
  area.select();
  area.setSelectionRange(0, text.length);
  const isCopied = document.execCommand("copy");
  area.remove();
  if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  return isCopied;
}

/**
 * @param {string} text
 * @param {MouseEvent} click The click of a button, which then shows the outcome.
 */
export async function copy(text, click) {
  const source = /** @type {HTMLElement} */ (click.currentTarget);
  const isCopied = navigator.clipboard
    ? await navigator.clipboard.writeText(text).then(
        () => true,
        () => copyByCommand(text),
      )
    : copyByCommand(text);
  const outcome = isCopied ? "Copied" : "The browser refused to copy";
  announce(outcome);
  source.dataset.outcome = outcome;
  setTimeout(() => delete source.dataset.outcome, FEEDBACK_MS);
}
