// A conversation is a tree of messages. An edit or a new reply adds a sibling, so nothing is overwritten.

/**
 * @typedef {object} Conversation
 * @property {string} id
 * @property {string} title
 * @property {number} updated In milliseconds since 1970.
 * @property {string} leaf The last message of the branch that was last shown.
 */
/**
 * @typedef {{ttft_ms: number, cache_n: number, prompt_per_second: number, predicted_n: number,
 *   predicted_per_second: number}} Timings
 */
/**
 * Only the tab that made a message ever writes it, so two tabs cannot undo each other's work.
 * @typedef {object} Message
 * @property {string} id
 * @property {string} conversation
 * @property {string} parent It is empty for a first message.
 * @property {number} created In milliseconds since 1970.
 * @property {"user" | "assistant"} role
 * @property {string} text
 * @property {string[]} images They are `data:` URLs.
 * @property {string} [reasoning]
 * @property {string} [model]
 * @property {string} [device]
 * @property {Timings} [timings]
 * @property {string[]} [warnings]
 * @property {"done" | "stopped" | "limit" | "context" | "failed"} [ending] A reply has none until it ends.
 * @property {string} [failure] Why it failed, in words for the user.
 */

/** Over plain HTTP there is no `crypto.randomUUID`. */
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/**
 * @typedef {{message: Message, versions: Message[]}} Turn A message among its siblings, of which the oldest is first.
 */

/**
 * The branch that goes through a message, and from there on through the newest answers.
 * @param {Map<string, Message>} messages
 * @param {string} through
 * @returns {Turn[]}
 */
export function branch(messages, through) {
  /** @type {Map<string, Message[]>} */
  const children = new Map();
  for (const message of [...messages.values()].sort((one, other) => one.created - other.created)) {
    children.set(message.parent, [...(children.get(message.parent) ?? []), message]);
  }
  const ancestors = new Set();
  for (let at = messages.get(through); at && !ancestors.has(at); at = messages.get(at.parent)) ancestors.add(at);
  const turns = [];
  for (let versions = children.get(""); versions;) {
    const message = versions.find((version) => ancestors.has(version)) ?? versions[versions.length - 1];
    turns.push({ message, versions });
    versions = children.get(message.id);
  }
  return turns;
}
