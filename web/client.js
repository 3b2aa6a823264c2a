// Talks to the server that gave the page.

import { find } from "./dom.js";

/** @typedef {{id: string, description: string, available: boolean}} Device */

const key = find("key", HTMLInputElement);

/** A header cannot hold other characters, and no key has any. */
const credentials = () =>
  new Headers(key.value ? { authorization: `Bearer ${key.value.replace(/[^!-~]/g, "")}` } : {});

/** @param {Response} response */
async function check(response) {
  key.ariaInvalid = String(response.status === 401);
  if (response.ok) return response;
  if ([401, 403].includes(response.status)) key.hidden = false;
  const body = await response.json().catch(() => null);
  throw new Error(body?.error?.message ?? `the server answered ${response.status}`);
}

/** @param {string} path @returns {Promise<any>} */
export const get = async (path) => (await check(await fetch(path, { headers: credentials() }))).json();

/**
 * The events of a streamed reply. An error among them is thrown, and so is an end without `[DONE]`.
 * @param {string} path
 * @param {object} fields
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<any>}
 */
export async function* stream(path, fields, signal) {
  const [body, headers] = [JSON.stringify({ ...fields, stream: true }), credentials()];
  headers.set("content-type", "application/json");
  const response = await check(await fetch(path, { method: "POST", headers, body, signal }));
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let text; (text = (await reader?.read())?.value); ) {
    const lines = (rest + text).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter((line) => line.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
  throw new Error("the connection was lost");
}

export const lacksKey = () => key.ariaInvalid === "true";

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));

/** @param {Device} device */
export const unit = (device) => device.id.slice(device.id.indexOf(":") + 1);
