// The conversations as this tab knows them, the one that is open, and what the user can do to it.

import { go, place, placeEvents } from "../shell.js";
import { writeReply } from "./reply.js";
import { readConversations, readMessages, remove, save, watch } from "./store.js";
import { branch, newId } from "./tree.js";

/** @typedef {import("./tree.js").Conversation} Conversation */
/** @typedef {import("./tree.js").Message} Message */

const SAVE_MS = 500;
const TITLE_LENGTH = 60;

/** It has `list` when the conversations change, `turns` when the open one does, and `growth` when a reply grows. */
export const chatEvents = new EventTarget();

/** @type {Map<string, Conversation>} */
export const conversations = new Map();
/**
 * The replies that this tab is writing, by conversation.
 * @type {Map<string, {reply: Message, stopper: AbortController}>}
 */
export const writing = new Map();

/** @param {string} id It is empty for a new chat, which is stored with its first message. */
const unread = (id) => ({ id, leaf: "", isRead: !id, messages: /** @type {Map<string, Message>} */ (new Map()) });

export let open = unread("");

/** @param {("list" | "turns" | "growth")[]} kinds */
function emit(...kinds) {
  for (const kind of kinds) chatEvents.dispatchEvent(new Event(kind));
}

export const turns = () => branch(open.messages, open.leaf);

/** A stored copy never replaces a reply that is still growing here, or one that has ended. @param {Message} message */
function learn(message) {
  const live = writing.get(open.id)?.reply;
  if (!open.messages.get(message.id)?.ending) open.messages.set(message.id, live?.id === message.id ? live : message);
}

/** A tab that was asleep has heard nothing from the others, so this also runs whenever the tab is shown. */
async function readStore() {
  const reading = open;
  const known = new Map(conversations);
  const [stored, messages] = await Promise.all([readConversations(), reading.id ? readMessages(reading.id) : []]);
  // What has changed during the reading is newer than what was read.
  const isUnchanged = (/** @type {string} */ id) => conversations.get(id) === known.get(id);
  const byId = new Map(stored.map((conversation) => [conversation.id, conversation]));
  for (const id of new Set([...known.keys(), ...byId.keys()])) {
    const conversation = byId.get(id);
    if (!isUnchanged(id)) continue;
    if (conversation) conversations.set(id, conversation);
    else conversations.delete(id);
  }
  if (reading === open) {
    messages.forEach(learn);
    open.leaf ||= conversations.get(open.id)?.leaf ?? "";
    open.isRead = true;
  }
  emit("list", "turns");
}

/** @param {Conversation} conversation @param {Message[]} added The last of them is the reply that is to be written. */
async function answer(conversation, added) {
  const { id } = conversation;
  const reply = added[added.length - 1];
  const stopper = new AbortController();
  writing.set(id, { reply, stopper });
  open.leaf = reply.id;
  save({ id, conversation: { ...conversation, updated: Date.now(), leaf: reply.id }, messages: added });
  const earlier = turns()
    .map((turn) => turn.message)
    .slice(0, -1);
  let hasGrown = false;
  const saver = setInterval(() => {
    if (hasGrown && !stopper.signal.aborted) save({ id, messages: [reply] });
    hasGrown = false;
  }, SAVE_MS);
  await writeReply(earlier, reply, stopper.signal, () => {
    hasGrown = true;
    if (open.id === id) emit("growth");
  });
  clearInterval(saver);
  writing.delete(id);
  if (conversations.has(id)) save({ id, messages: [reply] });
  emit("list", "turns");
}

/** @param {Message["role"]} role @param {string} parent @param {Partial<Message>} content @returns {Message} */
function newMessage(role, parent, content) {
  const begun = role === "assistant" ? { reasoning: "" } : {};
  return {
    id: newId(),
    conversation: open.id,
    parent,
    created: Date.now(),
    role,
    text: "",
    images: [],
    ...begun,
    ...content,
  };
}

/** @param {string} text */
function titleFor(text) {
  const letters = [
    ...text
      .trim()
      .slice(0, 4 * TITLE_LENGTH)
      .replace(/\s+/g, " "),
  ];
  return letters.slice(0, TITLE_LENGTH).join("") + (letters.length > TITLE_LENGTH ? "…" : "") || "An image";
}

/** @param {string} text @param {string[]} images @param {string} [parent] By default, it follows the last message. */
export function say(text, images, parent = turns().at(-1)?.message.id ?? "") {
  if (writing.has(open.id)) return;
  const known = conversations.get(open.id);
  if (!open.id) open = { ...unread(newId()), isRead: true };
  const question = newMessage("user", parent, { text, images });
  const conversation = known ?? { id: open.id, title: titleFor(text), updated: 0, leaf: "" };
  answer(conversation, [question, newMessage("assistant", question.id, {})]);
  if (!known) go(`#/chat/${open.id}`, { replaces: true });
}

/** Writes another version of a reply. @param {Message} reply @param {{continues: boolean}} options */
export function replyAgain({ parent, text, reasoning = "" }, { continues }) {
  const conversation = conversations.get(open.id);
  if (!conversation || writing.has(open.id)) return;
  answer(conversation, [newMessage("assistant", parent, continues ? { text, reasoning } : {})]);
}

export const stop = () => writing.get(open.id)?.stopper.abort();

/** @param {Message} version */
export function showVersion(version) {
  open.leaf = version.id;
  amend(open.id, { leaf: version.id });
}

/** @param {string} id @param {Partial<Conversation>} fields */
export function amend(id, fields) {
  const conversation = conversations.get(id);
  if (conversation) save({ id, conversation: { ...conversation, ...fields } });
}

watch(({ id, conversation, messages = [], isDeleted }) => {
  if (isDeleted) {
    const wasKnown = conversations.delete(id);
    writing.get(id)?.stopper.abort();
    // This tab may have saved more of its reply after another tab deleted the rest.
    if (wasKnown && writing.has(id)) remove(id);
    if (id === open.id) open = unread("");
    if (place().conversation === id) go("#/chat", { replaces: true });
    return emit("list", "turns");
  }
  if (conversation) {
    conversations.set(id, conversation);
    emit("list");
  }
  if (id !== open.id) return;
  messages.forEach(learn);
  const isOwnGrowth = !conversation && messages[0] === writing.get(id)?.reply;
  if (!isOwnGrowth) emit("turns");
});
placeEvents.addEventListener("change", () => {
  const { view, conversation } = place();
  if (view === "chat" && conversation !== open.id) {
    open = unread(conversation);
    if (conversation) readStore();
  }
  emit("list", "turns");
});

function saveReplies() {
  for (const [id, { reply }] of writing) if (conversations.has(id)) save({ id, messages: [reply] });
}

// A phone may end a hidden page with no further event.
document.addEventListener("visibilitychange", () => (document.hidden ? saveReplies() : readStore()));
addEventListener("pagehide", saveReplies);
readStore();
