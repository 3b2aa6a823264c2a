// The engines and the queue, as they are now.

import { get } from "./client.js";
import { badge, facts, figure, find, make } from "./dom.js";

/**
 * @typedef {{model: string, device: string, state: string, running: number, waiting: number,
 *   context_length: number, memory_bytes: number}} Engine
 */

/** @param {Engine} engine */
function row(engine) {
  const name = [make("span", {}, engine.model), badge("device", engine.device), badge(engine.state, engine.state)];
  return make(
    "li",
    {},
    make("div", { className: "name" }, ...name),
    facts(
      `${engine.running} running`,
      `${engine.waiting} waiting`,
      `${figure(engine.context_length)} context`,
      `${figure(engine.memory_bytes / 2 ** 20)} MiB`,
    ),
  );
}

export async function showEngines() {
  /** @type {{data: Engine[], queued: number}} */
  const { data, queued } = await get("v1/engines");
  find("engines", HTMLElement).replaceChildren(...data.map(row));
  find("queue", HTMLElement).textContent = `${queued} in the queue`;
}
