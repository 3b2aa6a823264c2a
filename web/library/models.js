// The library's models: what is stored and loaded, and the controls that change it.

import {
  canChat,
  catalogueEvents,
  chooseModel,
  deviceOptions,
  devicesFor,
  library,
  refreshLibrary,
} from "../catalogue.js";
import { post } from "../client.js";
import { confirmDeletion } from "../dialogs.js";
import { announce, badge, button, facts, find, make, note, setText } from "../dom.js";
import { capitalised, explain } from "../failures.js";
import { counted, size } from "../format.js";
import { askForKey } from "../key.js";
import { redraw, redrawList } from "../redraw.js";
import { focusContent, go } from "../shell.js";

/** @typedef {import("../catalogue.js").Model} Model */
/** @typedef {import("../catalogue.js").Device} Device */

const KINDS = {
  llm: "Text",
  vlm: "Text and images",
  embedding: "Embeddings",
  reranker: "Reranker",
  adapter: "Adapter",
};
const ORIGINS = /** @type {Record<string, string>} */ ({
  snapserve: "Pulled",
  folder: "From a folder",
  named: "Named at start",
});
const DOINGS = { load: "Loading…", unload: "Unloading…", pin: "Pinning…", unpin: "Unpinning…", delete: "Deleting…" };

/**
 * By model, what this tab is doing to it, or why that failed.
 * @type {Map<string, {doing?: string, failure?: string}>}
 */
const actions = new Map();
/** By model, the device that it is to be loaded on. @type {Map<string, string>} */
const targets = new Map();

/** @param {keyof typeof DOINGS} action @param {string} model */
async function act(action, model) {
  if (actions.get(model)?.doing) return;
  actions.set(model, { doing: DOINGS[action] });
  show();
  const compute = (action === "load" && targets.get(model)) || undefined;
  const failure = await post(`v1/library/${action}`, { model, compute }).then(
    () => undefined,
    (error) => explain(error, model),
  );
  await refreshLibrary();
  actions.set(model, { failure });
  show();
  if (failure) return;
  announce(`${capitalised(action)} ${model}: done`);
  if (action === "delete") find("models-title", HTMLElement).focus();
}

/** @param {Model} model */
async function remove({ id, size_bytes }) {
  if (await confirmDeletion("Delete this model?", `${id} (${size(size_bytes)}) is removed from the server's disk.`)) {
    await act("delete", id);
  }
}

/** @param {string} id */
function chatWith(id) {
  chooseModel(id);
  go("#/chat");
  focusContent();
}

/** @param {Model} model @param {Device[]} devices */
function adminControls(model, devices) {
  const { id } = model;
  const controls = [];
  if (model.kind !== "adapter") {
    if (devices.length > 1) {
      const options = [new Option("Default device", ""), ...deviceOptions(devices, targets.get(id) ?? "")];
      const menu = make("select", { name: "device", ariaLabel: "Device to load on" }, ...options);
      menu.onchange = () => targets.set(id, menu.value);
      controls.push(menu);
    }
    const load = button("Load", () => act("load", id));
    const unload = button("Unload", () => act("unload", id));
    const pin = model.is_pinned ? button("Unpin", () => act("unpin", id)) : button("Pin", () => act("pin", id));
    pin.title = "A pinned model stays loaded";
    // A button that takes another's place has its name, and so inherits the focus.
    pin.name = "Pin";
    if (devices.length <= 1) unload.name = load.name;
    if (devices.length > 1 || !model.engines.length) controls.push(load);
    if (model.engines.length) controls.push(unload);
    controls.push(pin);
  }
  if (model.can_delete) controls.push(button("Delete", () => remove(model), "danger"));
  return controls;
}

/** @param {{model: Model, devices: Device[], isAdmin: boolean, doing?: string, failure?: string}} row */
function modelRow({ model, devices, isAdmin, doing, failure }) {
  const marks = [];
  if (model.is_default) marks.push(badge("", "default"));
  if (model.is_pinned) marks.push(badge("", "pinned"));
  const aliases = model.aliases.length ? [`Also called ${model.aliases.join(", ")}`] : [];
  const engines = model.engines.map(({ device, state, memory_bytes }) =>
    facts(badge("device", device), badge(state, state), `${size(memory_bytes)} of memory`),
  );
  const about = make(
    "div",
    { className: "about" },
    make("div", { className: "name" }, make("h3", {}, model.id), ...marks),
    facts(
      KINDS[model.kind],
      `${size(model.size_bytes)} on disk`,
      ORIGINS[model.source] ?? `From ${model.source}`,
      ...aliases,
    ),
    ...engines,
    ...(doing ? [note("muted", doing)] : []),
  );
  const changes = isAdmin ? adminControls(model, devices) : [];
  // A control that was really disabled would lose the focus.
  for (const control of changes) control.ariaDisabled = String(Boolean(doing));
  const chat = canChat(model) ? [button("Chat", () => chatWith(model.id))] : [];
  const controls = make("div", { className: "controls", role: "group", ariaLabel: model.id }, ...chat, ...changes);
  return [about, controls, ...(failure ? [note("error", failure)] : [])];
}

/** @param {Model[]} models @param {number} budget */
function showMemory(models, budget) {
  const loads = models.flatMap(({ id, engines }) => engines.map((engine) => ({ id, ...engine })));
  const used = loads.reduce((sum, load) => sum + load.memory_bytes, 0);
  setText(find("memory-use", HTMLElement), `${used ? size(used) : "None"} of ${size(budget)} in use`);
  redraw(find("memory", HTMLElement), [loads, budget], () =>
    loads.map(({ id, device, memory_bytes }) => {
      const bar = make("div", { className: "bar", title: `${id} on ${device}: ${size(memory_bytes)}` });
      bar.style.width = `${(100 * memory_bytes) / budget}%`;
      return bar;
    }),
  );
}

function show() {
  if (!library) return;
  const { data: models, is_admin: isAdmin } = library;
  find("read-only", HTMLElement).hidden = isAdmin;
  showMemory(models, library.memory_budget_bytes);
  const onDisk = size(models.reduce((sum, model) => sum + model.size_bytes, 0));
  setText(
    find("disk-use", HTMLElement),
    models.length ? `${counted(models.length, "model")}, ${onDisk} on disk` : "None is stored yet",
  );
  const rows = models.map((model) => {
    // The other figures of an engine change with every request, and would have its row drawn anew.
    const engines = model.engines.map(({ device, state, memory_bytes }) => ({ device, state, memory_bytes }));
    return { model: { ...model, engines }, devices: devicesFor(model), isAdmin, ...actions.get(model.id) };
  });
  redrawList(find("models", HTMLElement), rows, (row) => row.model.id, modelRow);
}

catalogueEvents.addEventListener("change", show);
find("enter-admin-key", HTMLButtonElement).addEventListener("click", () => {
  askForKey("Enter an admin's key.");
});
