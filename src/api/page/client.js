// Talks to the server that gave the page.

/** @typedef {{id: string, description: string, available: boolean}} Device */

/** @param {Response} response */
async function check(response) {
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Error(body?.error?.message ?? `the server answered ${response.status}`);
}

/** @param {string} path @returns {Promise<any>} */
export const get = async (path) => (await check(await fetch(path))).json();

/**
 * The events of a streamed reply. An error among them is thrown, and so is an end without `[DONE]`.
 * @param {string} path
 * @param {object} fields
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<any>}
 */
export async function* stream(path, fields, signal) {
  const [body, headers] = [JSON.stringify({ ...fields, stream: true }), { "content-type": "application/json" }];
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

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));

/** @param {Device} device */
export const unit = (device) => device.id.slice(device.id.indexOf(":") + 1);
