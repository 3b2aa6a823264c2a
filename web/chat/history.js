// The list of conversations in the sidebar.

import { askForName, confirmDeletion } from "../dialogs.js";
import { find, iconButton, make, setText } from "../dom.js";
import { redrawList } from "../redraw.js";
import { place } from "../shell.js";
import { amend, chatEvents, conversations, writing } from "./conversations.js";
import { readMessages, remove } from "./store.js";

const SEARCH_DELAY_MS = 200;
const search = find("search", HTMLInputElement);

/** The ids of the conversations in whose messages the search has found its words so far. @type {Set<string>} */
let found = new Set();
let searchTimer = 0;

const query = () => search.value.trim().toLowerCase();

/** @param {string} id @param {string} title */
async function rename(id, title) {
  const name = await askForName("Rename this conversation", title);
  if (name) amend(id, { title: name });
}

/** @param {string} id @param {string} title */
async function discard(id, title) {
  if (!(await confirmDeletion("Delete this conversation?", `“${title}” is removed from this browser.`))) return;
  find("to-chat", HTMLElement).focus();
  await remove(id);
}

/** @param {{id: string, title: string, isOpen: boolean, isWriting: boolean}} row */
function draw({ id, title, isOpen, isWriting }) {
  const className = isWriting ? "is-writing" : "";
  return [
    make("a", { href: `#/chat/${id}`, title, className, dir: "auto", ariaCurrent: isOpen ? "page" : null }, title),
    iconButton("edit", "Rename", () => rename(id, title)),
    iconButton("trash", "Delete", () => discard(id, title)),
  ];
}

function show() {
  const rows = [...conversations.values()]
    .filter(({ id, title }) => found.has(id) || title.toLowerCase().includes(query()))
    .sort((one, other) => other.updated - one.updated)
    .map(({ id, title }) => ({ id, title, isOpen: id === place().conversation, isWriting: writing.has(id) }));
  redrawList(find("conversations", HTMLElement), rows, (row) => row.id, draw);
  search.hidden = !conversations.size && !query();
  const absence = query() ? "No conversation has these words." : "Your conversations will be listed here.";
  setText(find("no-conversations", HTMLElement), rows.length ? "" : absence);
}

/** It reads one conversation at a time, since their images may not fit in memory together. */
async function searchMessages() {
  const words = query();
  for (const id of words ? [...conversations.keys()] : []) {
    const messages = await readMessages(id);
    if (words !== query()) return;
    if (!messages.some(({ text }) => text.toLowerCase().includes(words))) continue;
    found.add(id);
    show();
  }
}

chatEvents.addEventListener("list", show);
search.addEventListener("input", () => {
  found = new Set();
  show();
  clearTimeout(searchTimer);
  searchTimer = setTimeout(searchMessages, SEARCH_DELAY_MS);
});
