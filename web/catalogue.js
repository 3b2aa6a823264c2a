// The server's models and devices, and which of them the user has chosen.

import { get } from "./client.js";
import { find, make } from "./dom.js";
import { lasting } from "./preferences.js";
import { redraw } from "./redraw.js";

/** @typedef {{id: string, description: string, available: boolean}} Device */
/** @typedef {{device: string, state: "loading" | "ready" | "unloading", memory_bytes: number}} Placement */
/**
 * @typedef {{id: string, aliases: string[], size_bytes: number, runtime: string, source: string,
 *   kind: "llm" | "vlm" | "embedding" | "reranker" | "adapter", can_delete: boolean, is_default: boolean,
 *   is_pinned: boolean, engines: Placement[]}} Model
 */
/**
 * @typedef {{model: string, status: string, file: string | null, completed_bytes: number, total_bytes: number}} Pull
 */
/** @typedef {{data: Model[], pulls: Pull[], memory_budget_bytes: number, is_admin: boolean}} Library */

const modelMenu = find("model", HTMLSelectElement);
const deviceMenu = find("compute", HTMLSelectElement);

/** It has a `change` event whenever the library has been read, or another model is chosen. */
export const catalogueEvents = new EventTarget();

/** It is null until the server has answered. @type {Library | null} */
export let library = null;
/** @type {Device[]} */
let devices = [];
/** Each tab has its own choice, and a new one begins with the last that was made. */
const preferred = { model: lasting.get("model"), device: lasting.get("device") };
/** The readings are numbered, so that a slow answer does not replace a later one. */
const readings = { begun: 0, shown: 0 };

/** @param {Model} model */
export const canChat = (model) => model.kind === "llm" || model.kind === "vlm";

/** @param {Model | undefined} model */
export const devicesFor = (model) =>
  devices.filter(({ id, available }) => available && id.startsWith(`${model?.runtime}:`));

/** A device's id without its runtime. @param {{id: string}} device */
export const unit = (device) => device.id.slice(device.id.indexOf(":") + 1);

/** @param {Device[]} offered @param {string} chosen */
export const deviceOptions = (offered, chosen) =>
  offered.map((device) => new Option(unit(device), device.id, false, device.id === chosen));

/**
 * A model is listed under its organisation, so that a narrow menu shows the part of its id that tells it apart.
 * @param {string[]} ids
 */
function modelOptions(ids) {
  const ownerOf = (/** @type {string} */ id) => id.slice(0, id.lastIndexOf("/") + 1);
  return [...new Set(ids.map(ownerOf))].flatMap((owner) => {
    const options = ids.filter((id) => ownerOf(id) === owner).map((id) => new Option(id.slice(owner.length), id));
    return /** @type {HTMLElement[]} */ (owner ? [make("optgroup", { label: owner }, ...options)] : options);
  });
}

export const chosenModel = () => library?.data.find(({ id }) => id === modelMenu.value);

/** An empty string leaves the choice to the server. */
export const chosenDevice = () => deviceMenu.value;

/** @param {string} id */
export function chooseModel(id) {
  preferred.model = id;
  lasting.set("model", id);
  offer();
}

function offer() {
  const models = library?.data.filter(canChat) ?? [];
  const ids = models.map(({ id }) => id);
  const usual = models.find((model) => model.is_default) ?? models.find((model) => model.engines.length) ?? models[0];
  const chosen = [preferred.model, modelMenu.value].find((id) => ids.includes(id)) ?? usual?.id ?? "";
  redraw(modelMenu, ids, () => (ids.length ? modelOptions(ids) : [new Option("No model", "")]));
  if (modelMenu.value !== chosen) modelMenu.value = chosen;
  const usable = devicesFor(chosenModel());
  redraw(deviceMenu, usable, () => [new Option("Default", ""), ...deviceOptions(usable, preferred.device)]);
  catalogueEvents.dispatchEvent(new Event("change"));
}

export async function readDevices() {
  devices = (await get("v1/devices")).data;
}

export async function readLibrary() {
  const reading = ++readings.begun;
  const answer = await get("v1/library");
  if (reading < readings.shown) return;
  readings.shown = reading;
  library = answer;
  offer();
}

/** Reads the library after a change to it. If that fails, so does the next poll, which says why. */
export const refreshLibrary = () => readLibrary().catch(() => {});

modelMenu.addEventListener("change", () => chooseModel(modelMenu.value));
deviceMenu.addEventListener("change", () => {
  preferred.device = deviceMenu.value;
  lasting.set("device", deviceMenu.value);
});
offer();
