// Exports all conversations to a file, and imports such a file.

import { find, make, note } from "../dom.js";
import { explain } from "../failures.js";
import { counted } from "../format.js";
import { readConversations, readMessages, save, VERSION } from "./store.js";

/** @typedef {import("./tree.js").Conversation & {messages: import("./tree.js").Message[]}} Archived */

const FORMAT = "snapserve-conversations";
const TIMINGS = ["ttft_ms", "cache_n", "prompt_per_second", "predicted_n", "predicted_per_second"];
/** The browser reads a download from memory after the click that begins it. */
const DOWNLOAD_MS = 60_000;
const picker = find("archive", HTMLInputElement);
const notes = find("settings-notes", HTMLElement);

async function exportAll() {
  const parts = [];
  for (const conversation of await readConversations()) {
    const text = JSON.stringify({ ...conversation, messages: await readMessages(conversation.id) });
    parts.push(parts.length ? `,\n${text}` : text);
  }
  const head = `{"format": "${FORMAT}", "version": ${VERSION}, "conversations": [\n`;
  const href = URL.createObjectURL(new Blob([head, ...parts, "\n]}\n"], { type: "application/json" }));
  make("a", { href, download: `${FORMAT}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
  return `Exported ${counted(parts.length, "conversation")}.`;
}

/** @param {unknown} value */
const isText = (value) => typeof value === "string";
/** @param {unknown} value */
const isId = (value) => isText(value) && /^\w+$/.test(value);
/** @param {unknown} list @param {(item: any) => boolean} test */
const isListOf = (list, test) => Array.isArray(list) && list.every(test);

/** @param {any} message @param {string} conversation */
const isMessage = (message, conversation) =>
  isId(message?.id) &&
  message.conversation === conversation &&
  ["user", "assistant"].includes(message.role) &&
  Number.isFinite(message.created) &&
  [message.parent, message.text].every(isText) &&
  [message.reasoning, message.model, message.device, message.ending, message.failure].every((text) =>
    isText(text ?? ""),
  ) &&
  isListOf(message.images, (url) => isText(url) && url.startsWith("data:image/")) &&
  isListOf(message.warnings ?? [], isText) &&
  (!message.timings || TIMINGS.every((name) => Number.isFinite(message.timings[name])));

/** @param {any} entry */
const isConversation = (entry) =>
  isId(entry?.id) &&
  [entry.title, entry.leaf].every(isText) &&
  Number.isFinite(entry.updated) &&
  isListOf(entry.messages, (message) => isMessage(message, entry.id));

/** @param {File} file @returns {Promise<Archived[]>} */
async function parse(file) {
  const archive = await file
    .text()
    .then(JSON.parse)
    .catch(() => null);
  if (archive?.format !== FORMAT)
    throw new Error(`The file ${file.name} is not an export of this page's conversations.`);
  if (archive.version > VERSION)
    throw new Error(`The file ${file.name} is from a newer snapserve, so this one cannot read it.`);
  if (!isListOf(archive.conversations, isConversation))
    throw new Error(`The file ${file.name} is damaged, so nothing was imported.`);
  return archive.conversations;
}

/** It only adds: what this browser already has stays as it is. @param {File} file */
async function importAll(file) {
  const archived = await parse(file);
  const known = new Set((await readConversations()).map(({ id }) => id));
  let changed = 0;
  for (const { id, title, updated, leaf, messages } of archived) {
    const present = new Set((await readMessages(id)).map((message) => message.id));
    const added = messages.filter((message) => !present.has(message.id));
    if (!added.length) continue;
    await save({ id, conversation: known.has(id) ? undefined : { id, title, updated, leaf }, messages: added });
    changed += 1;
  }
  return changed
    ? `Imported ${counted(changed, "conversation")}.`
    : "This browser already has everything in that file.";
}

/** @param {Promise<string>} work */
async function report(work) {
  const outcome = await work.then(
    (text) => make("p", { className: "muted", role: "status" }, text),
    (error) => note("error", explain(error)),
  );
  notes.replaceChildren(outcome);
  outcome.scrollIntoView({ block: "nearest" });
}

find("export", HTMLButtonElement).addEventListener("click", () => report(exportAll()));
find("import", HTMLButtonElement).addEventListener("click", () => picker.click());
picker.addEventListener("change", () => {
  const [file] = picker.files ?? [];
  if (file) report(importAll(file));
  picker.value = "";
});
