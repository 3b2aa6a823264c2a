// The engines and the queue, as they are now.

import { get } from "./client.js";
import { badge, facts, find, make, setText } from "./dom.js";
import { figure, size } from "./format.js";
import { redraw } from "./redraw.js";

/**
 * @typedef {{model: string, device: string, state: string, running: number, waiting: number,
 *   context_length: number, memory_bytes: number}} Engine
 */

/** @param {Engine} engine */
function row(engine) {
  const name = make("span", { title: engine.model }, engine.model.slice(engine.model.lastIndexOf("/") + 1));
  return make(
    "li",
    {},
    make("div", { className: "name" }, name, badge("device", engine.device), badge(engine.state, engine.state)),
    facts(`${engine.running} running`, `${engine.waiting} waiting`),
    facts(`${figure(engine.context_length)} context`, size(engine.memory_bytes)),
  );
}

/** @param {Engine[]} engines @param {string} summary */
function show(engines, summary) {
  redraw(find("engines", HTMLElement), engines, () => engines.map(row));
  setText(find("queue", HTMLElement), summary);
}

export async function readEngines() {
  /** @type {{data: Engine[], queued: number}} */
  const { data, queued } = await get("v1/engines");
  show(data, data.length || queued ? `${queued} in the queue` : "none is loaded");
}

export const forgetEngines = () => show([], "");
