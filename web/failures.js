// Puts every failure into plain words.

import { figure } from "./format.js";

/** @typedef {{message: string, code?: string | null, param?: string | null}} ApiError */

/** An error that the server answered with. */
export class Refusal extends Error {
  /** @param {ApiError} error @param {number} [status] An error within a stream has none. */
  constructor({ message, code, param }, status) {
    super(message);
    this.code = code;
    this.param = param;
    this.status = status;
  }
}

/** The server did not answer, or broke off. */
export class Unreachable extends Error {}

/** @param {string} model */
export const takesNoImages = (model) => `${model} takes no images. Choose a model that does, or remove the image.`;

/** The server's messages begin in lower case, and have no full stop. @param {string} text */
export const sentence = (text) => text.replace(/^[a-z]+(?=[ ,:])/, capitalised).replace(/(?<![.!?])$/, ".");

/** @param {string} word */
export const capitalised = (word) => word.charAt(0).toUpperCase() + word.slice(1);

/** @param {unknown} error @param {string} model The model that was asked. */
export function explain(error, model = "This model") {
  if (!(error instanceof Refusal)) return sentence(error instanceof Error ? error.message : String(error));
  const { code, param, status, message } = error;
  if (code === "invalid_api_key") {
    return message.includes("needs an API key")
      ? "This server needs an API key."
      : "The API key is wrong: the server does not know it.";
  }
  if (code === "insufficient_permissions")
    return "This needs an admin's key, which is one that the server was given as --admin-key.";
  if (code === "queue_full") return "The server has too many requests waiting. Try again in a moment.";
  if (status === 413) return "This conversation is too large to send. Remove some images, or start a new chat.";
  if (/is an image.*(has no encoder|takes only text)/.test(message)) return takesNoImages(model);
  if (code === "context_length_exceeded") {
    const [, room] = /context (?:length )?is (\d+)/.exec(message) ?? [];
    const limit = room ? `${figure(Number(room))} tokens` : "context";
    if (param !== "messages") return `The prompt and the reply together do not fit the ${limit} of ${model}.`;
    const remedy = "Shorten it, start a new chat, or give the server a larger --nctx.";
    return `The context is full: this conversation does not fit the ${limit} of ${model}. ${remedy}`;
  }
  return sentence(message);
}
