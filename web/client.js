// Talks to the server that gave the page. It throws a `Refusal` or an `Unreachable`, unless the caller aborts.

import { Refusal, Unreachable } from "./failures.js";
import { credentials } from "./key.js";

/** A server that has left the network gives no error, so a question that is answered at once has a limit. */
const PATIENCE_MS = 30_000;

function broken() {
  throw new Unreachable("The connection to the server was lost.");
}

/** @param {string} path @param {AbortSignal | undefined} signal @param {object} [fields] They make it a POST. */
async function send(path, signal, fields) {
  const headers = credentials();
  if (fields) headers.set("content-type", "application/json");
  const request = { method: fields ? "POST" : "GET", headers, body: JSON.stringify(fields), signal };
  const response = await fetch(path, request).catch(() => {
    throw new Unreachable("The server cannot be reached. Check that it is running.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const error = body?.error?.message ? body.error : { message: `the server answered with status ${response.status}` };
  throw new Refusal(error, response.status);
}

/** @param {string} path @returns {Promise<any>} */
export const get = async (path) => (await send(path, AbortSignal.timeout(PATIENCE_MS))).json().catch(broken);

/** @param {string} path @param {object} fields @returns {Promise<any>} */
export const post = async (path, fields) => (await send(path, undefined, fields)).json().catch(broken);

/**
 * The events of a streamed reply. An error among them is thrown, and so is an end without `[DONE]`.
 * @param {string} path
 * @param {object} fields
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<any>}
 */
export async function* stream(path, fields, signal) {
  const response = await send(path, signal, { ...fields, stream: true });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let text; (text = (await reader?.read().catch(broken))?.value);) {
    const lines = (rest + text).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter((line) => line.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Refusal(event.error);
      yield event;
    }
  }
  broken();
}
