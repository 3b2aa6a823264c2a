// The box in which the user writes the next message.

import { catalogueEvents, chosenModel } from "../catalogue.js";
import { find, fitText, note } from "../dom.js";
import { explain, takesNoImages } from "../failures.js";
import { icon } from "../icons.js";
import { ofThisTab } from "../preferences.js";
import { redraw } from "../redraw.js";
import { chatEvents, open, say, stop, writing } from "./conversations.js";
import { imagesIn, readImage, thumbnail } from "./images.js";
import { isSendKey } from "./message.js";
import { followEnd } from "./transcript.js";

const form = find("composer", HTMLFormElement);
const prompt = find("prompt", HTMLTextAreaElement);
const sender = find("send", HTMLButtonElement);
const files = find("files", HTMLInputElement);
const attached = find("attached", HTMLElement);
const view = find("chat", HTMLElement);

/** Why files could not be attached. @type {string[]} */
let failures = [];
/** It settles once every file that was given so far has been read. */
let attaching = Promise.resolve();

function showNotes() {
  const model = chosenModel();
  const warnings = attached.childElementCount && model?.kind === "llm" ? [takesNoImages(model.id)] : [];
  redraw(find("composer-notes", HTMLElement), [failures, warnings], () => [
    ...failures.map((text) => note("error", text)),
    ...warnings.map((text) => Object.assign(note("warning", text), { role: "alert" })),
  ]);
}

function showSender() {
  const label = writing.has(open.id) ? "Stop" : "Send";
  sender.ariaLabel = sender.title = label;
  redraw(sender, label, () => [icon(label === "Stop" ? "stop" : "send")]);
}

function afterRemoval() {
  prompt.focus();
  showNotes();
}

/** @param {FileList | null | undefined} list */
function attach(list) {
  failures = [];
  for (const file of [...(list ?? [])]) {
    attaching = attaching
      .then(async () => attached.append(thumbnail(await readImage(file), afterRemoval)))
      .catch((error) => void failures.push(explain(error)))
      .then(showNotes);
  }
}

/** @param {string} text */
function setDraft(text) {
  if (prompt.value !== text) prompt.value = text;
  ofThisTab.set("draft", text);
  fitText(prompt);
}

async function send() {
  await attaching;
  const images = imagesIn(attached);
  if ((!prompt.value.trim() && !images.length) || writing.has(open.id) || !open.isRead) return;
  say(prompt.value, images);
  setDraft("");
  attached.replaceChildren();
  failures = [];
  showNotes();
  followEnd();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  return writing.has(open.id) ? stop() : send();
});
prompt.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing) stop();
  if (!isSendKey(event)) return;
  event.preventDefault();
  send();
});
prompt.addEventListener("input", () => setDraft(prompt.value));
prompt.addEventListener("paste", (event) => {
  // An office program copies a picture of the text along with the text.
  if (!event.clipboardData?.getData("text/plain")) attach(event.clipboardData?.files);
});
view.addEventListener("dragover", (event) => {
  if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
});
view.addEventListener("drop", (event) => {
  if (!event.dataTransfer?.files.length) return;
  event.preventDefault();
  attach(event.dataTransfer.files);
});
find("attach", HTMLButtonElement).addEventListener("click", () => files.click());
files.addEventListener("change", () => {
  attach(files.files);
  files.value = "";
});
catalogueEvents.addEventListener("change", showNotes);
chatEvents.addEventListener("turns", showSender);
// The box has no height while its view is hidden, and its lines break anew at another width.
new ResizeObserver(() => fitText(prompt)).observe(view);
prompt.value ||= ofThisTab.get("draft");
