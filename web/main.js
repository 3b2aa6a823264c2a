// Keeps the page in step with the server.

import { offerForBench } from "./bench.js";
import { offerForChat } from "./chat.js";
import { get, lacksKey } from "./client.js";
import { find } from "./dom.js";
import { showEngines } from "./engines.js";

const POLL_MS = 1000;
const [model, status] = [find("model", HTMLSelectElement), find("status", HTMLElement)];

/** @type {{id: string, runtime: string}[]} */
let models = [];
/** @type {import("./client.js").Device[]} */
let devices = [];

function offerDevices() {
  const runtime = models.find(({ id }) => id === model.value)?.runtime;
  const usable = devices.filter((device) => device.available && device.id.startsWith(`${runtime}:`));
  offerForChat(usable);
  offerForBench(usable);
}

async function listModels() {
  const chosen = model.value;
  models = (await get("v1/models")).data;
  const options = models.map(({ id }) => new Option(id, id, false, id === chosen));
  model.replaceChildren(...(options.length ? options : [new Option("No model yet: snapserve pull adds one", "")]));
  devices = (await get("v1/devices")).data;
  if (model.value !== chosen) offerDevices();
}

async function refresh() {
  await showEngines();
  const state = (await fetch("ready")).ok ? "ready" : "loading";
  if (state !== status.textContent || !models.length) await listModels();
  return state;
}

model.addEventListener("change", offerDevices);
for (;;) {
  if (!document.hidden) {
    const state = await refresh().catch(() => (lacksKey() ? "locked" : "offline"));
    if (state !== status.textContent) Object.assign(status, { textContent: state, className: `badge ${state}` });
  }
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
