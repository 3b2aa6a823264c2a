// Keeps conversations in IndexedDB, and tells the other tabs of every change.
//
// A record stays in memory until the browser has written it. So with a full disk, or with no storage at all,
// conversations can still be read and exported, and they are written as soon as there is room.

import { find, setText } from "../dom.js";

/** @typedef {import("./tree.js").Conversation} Conversation */
/** @typedef {import("./tree.js").Message} Message */
/** @typedef {{id: string, conversation?: Conversation, messages?: Message[], isDeleted?: boolean}} Change */

/** The version of the records' format, in the database and in exported files. */
export const VERSION = 1;
/** Room can come with no event, as when the user frees some of the disk. */
const RETRY_MS = 5000;
const STORES = ["conversations", "messages"];
const channel = new BroadcastChannel(`snapserve.${VERSION}.conversations`);

/** What is not written yet, by conversation. @type {Map<string, Map<string, Conversation | Message>>} */
const unsaved = new Map();
/** Those of them that are being written. They can hold large images, so none is written twice at once. */
const inFlight = new Set();
/** @type {((change: Change) => void)[]} */
const watchers = [];
/** @type {IDBDatabase | null} */
let database = null;
/** Why the last write failed, or the database did not open. @type {unknown} */
let fault = null;
/** It is null while no connection is open or on its way. @type {Promise<void> | null} */
let opening = null;

/** @template Result @param {IDBRequest<Result>} request @returns {Promise<Result>} */
const answerTo = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/** @param {unknown} error */
function setFault(error) {
  fault = error;
  const name = error instanceof DOMException ? error.name : "";
  const rescue = "What is new lasts only until this tab is closed, unless you export it in Settings.";
  let text = `This browser is not keeping conversations (${name || error}). ${rescue}`;
  if (name === "QuotaExceededError")
    text = `This browser's storage is full. Delete a conversation to make room. ${rescue}`;
  if (name === "VersionError")
    text = `A newer snapserve wrote this browser's conversations, so they are left untouched. ${rescue}`;
  const banner = find("storage-fault", HTMLElement);
  banner.hidden = !error;
  setText(banner, error ? text : "");
}

async function connect() {
  const request = indexedDB.open("snapserve", VERSION);
  request.onupgradeneeded = () => {
    request.result.createObjectStore("conversations", { keyPath: "id" });
    request.result.createObjectStore("messages", { keyPath: "id" }).createIndex("conversation", "conversation");
  };
  database = await answerTo(request);
  // A newer page cannot upgrade the database while this one holds it, and a phone closes it under a page that sleeps.
  database.onversionchange = database.onclose = disconnect;
}

function disconnect() {
  database?.close();
  database = opening = null;
}

/** Gives null if the browser refuses. */
async function opened() {
  opening ??= connect().catch((error) => {
    opening = null;
    setFault(error);
  });
  await opening;
  return database;
}

/**
 * Commits a change at once, so that it survives a page that is closing.
 * @param {IDBDatabase} connection
 * @param {(transaction: IDBTransaction) => void} change
 */
const commit = (connection, change) =>
  new Promise((resolve, reject) => {
    const transaction = connection.transaction(STORES, "readwrite");
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error ?? new DOMException("", "AbortError"));
    change(transaction);
  });

/** Each conversation is written by itself, so that one that does not fit holds back no other. @param {string} id */
async function write(id) {
  const connection = database ?? (await opened());
  const pending = unsaved.get(id);
  if (!connection || !pending) return;
  const records = [...pending.values()].filter((record) => !inFlight.has(record));
  if (!records.length) return;
  for (const record of records) inFlight.add(record);
  try {
    await commit(connection, (transaction) => {
      for (const record of records)
        transaction.objectStore("role" in record ? "messages" : "conversations").put(record);
      transaction.commit();
    });
  } catch (error) {
    return setFault(error);
  } finally {
    for (const record of records) inFlight.delete(record);
  }
  for (const record of records) if (pending.get(record.id) === record) pending.delete(record.id);
  if (!pending.size && unsaved.get(id) === pending) unsaved.delete(id);
  if (!unsaved.size) setFault(null);
  const conversation = records.find((record) => !("role" in record));
  channel.postMessage({ id, conversation, messages: records.filter((record) => "role" in record) });
}

const writeAll = () => Promise.all([...unsaved.keys()].map(write));

/** @param {Change} change */
function tell(change) {
  for (const watcher of watchers) watcher(change);
}

/** Calls back after each change, in this tab or another. @param {(change: Change) => void} watcher */
export const watch = (watcher) => void watchers.push(watcher);

/** It never fails: the page says so if the browser does not keep the change. @param {Change} change */
export function save(change) {
  const { id, conversation, messages = [] } = change;
  const pending = unsaved.get(id) ?? new Map();
  for (const record of conversation ? [conversation, ...messages] : messages) pending.set(record.id, { ...record });
  unsaved.set(id, pending);
  tell(change);
  return write(id);
}

/** @param {string} id */
export async function remove(id) {
  unsaved.delete(id);
  tell({ id, isDeleted: true });
  const connection = await opened();
  if (!connection) return;
  try {
    await commit(connection, (transaction) => {
      const messages = transaction.objectStore("messages");
      const keys = messages.index("conversation").getAllKeys(id);
      keys.onsuccess = () => keys.result.forEach((key) => messages.delete(key));
      transaction.objectStore("conversations").delete(id);
    });
  } catch (error) {
    return setFault(error);
  }
  channel.postMessage({ id, isDeleted: true });
  if (!unsaved.size) setFault(null);
  await writeAll();
}

/**
 * The stored records, with the unsaved ones in their place.
 * @param {(transaction: IDBTransaction) => IDBRequest<any[]>} query
 * @param {(record: Conversation | Message) => boolean} isWanted
 */
async function read(query, isWanted) {
  const pending = () => [...unsaved.values()].flatMap((records) => [...records.values()].filter(isWanted));
  const connection = await opened();
  let stored = [];
  try {
    if (connection) stored = await answerTo(query(connection.transaction(STORES)));
  } catch (error) {
    setFault(error);
  }
  return [...new Map([...stored, ...pending()].map((record) => [record.id, record])).values()];
}

/** @returns {Promise<Conversation[]>} */
export const readConversations = () =>
  read(
    (transaction) => transaction.objectStore("conversations").getAll(),
    (record) => !("role" in record),
  );

/** @param {string} id @returns {Promise<Message[]>} */
export const readMessages = (id) =>
  read(
    (transaction) => transaction.objectStore("messages").index("conversation").getAll(id),
    (record) => "role" in record && record.conversation === id,
  );

channel.onmessage = (/** @type {MessageEvent<Change>} */ { data }) => {
  if (data.isDeleted) unsaved.delete(data.id);
  tell(data);
  if (data.isDeleted) writeAll();
};
setInterval(() => fault && writeAll(), RETRY_MS);
addEventListener("beforeunload", (event) => {
  if (fault && unsaved.size) event.preventDefault();
});
