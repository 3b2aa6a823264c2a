// The settings dialog: the system prompt, sampling and the theme. A field that is empty is not sent.

import { chosenModel } from "../catalogue.js";
import { get } from "../client.js";
import { find, make, note } from "../dom.js";
import { lasting } from "../preferences.js";

/** Each has its name in a request, its limits, and its name in `/props` if that differs. */
const SAMPLING = [
  { name: "temperature", label: "Temperature", min: "0", max: "100" },
  { name: "top_k", label: "Top-k", min: "0", max: "1000000", step: "1" },
  { name: "top_p", label: "Top-p", min: "0", max: "1" },
  { name: "min_p", label: "Min-p", min: "0", max: "1" },
  { name: "repetition_penalty", label: "Repetition penalty", min: "0", max: "100", property: "repeat_penalty" },
  { name: "presence_penalty", label: "Presence penalty", min: "-2", max: "2" },
  { name: "frequency_penalty", label: "Frequency penalty", min: "-2", max: "2" },
  { name: "max_tokens", label: "Max tokens", min: "1", max: "2000000", step: "1", usual: "No limit" },
  { name: "seed", label: "Seed", min: "0", max: "4294967295", step: "1", usual: "Random" },
];
const dialog = find("settings", HTMLDialogElement);
const notes = find("settings-notes", HTMLElement);

const numbers = SAMPLING.map(({ name, label, min, max, step = "any", property = name, usual = "Default" }) => {
  const complaint = make("span", { className: "error", role: "alert" });
  const input = make("input", { type: "number", id: name, min, max, step, placeholder: usual });
  input.addEventListener("input", () => {
    const kind = step === "1" ? "a whole number" : "a number";
    complaint.textContent = input.validity.valid ? "" : `Not used: give ${kind} from ${min} to ${max}.`;
  });
  find("sampling", HTMLElement).append(make("div", {}, make("label", {}, label, input), complaint));
  return { input, complaint, property, usual };
});
const controls = [
  find("system", HTMLTextAreaElement),
  find("thinking", HTMLSelectElement),
  find("theme", HTMLSelectElement),
  ...numbers.map(({ input }) => input),
];

export const systemPrompt = () => lasting.get("system").trim();

/** The fields of a request that the user has set. @returns {Record<string, number | boolean>} */
export function samplingFields() {
  const set = SAMPLING.filter(({ name }) => lasting.get(name));
  const fields = Object.fromEntries(set.map(({ name }) => [name, Number(lasting.get(name))]));
  return lasting.get("thinking") ? { ...fields, enable_think: lasting.get("thinking") === "on" } : fields;
}

/** A dot on the dialog's button is a reminder that replies are not the model's usual ones. */
function apply() {
  document.documentElement.dataset.theme = lasting.get("theme");
  const isChanged = Boolean(systemPrompt()) || Object.keys(samplingFields()).length > 0;
  find("open-settings", HTMLElement).classList.toggle("is-changed", isChanged);
}

function fill() {
  for (const control of controls) control.value = lasting.get(control.id);
  for (const { complaint } of numbers) complaint.textContent = "";
  apply();
}

/** They are only hints, so if the server cannot give them, the fields say "Default". */
async function showDefaults() {
  for (const { input, usual } of numbers) input.placeholder = usual;
  const model = chosenModel();
  const properties = model && (await get(`props?model=${encodeURIComponent(model.id)}`).catch(() => null));
  if (!properties || model.id !== chosenModel()?.id) return;
  for (const { input, property } of numbers) {
    const value = properties.default_generation_settings.params[property];
    if (typeof value === "number") input.placeholder = String(Number(value.toFixed(4)));
  }
}

for (const control of controls) {
  control.addEventListener("input", () => {
    if (!lasting.set(control.id, control.validity.valid ? control.value : "")) {
      notes.replaceChildren(
        note("warning", "This browser is not keeping settings, so they last until the page is closed."),
      );
    }
    apply();
  });
}
find("open-settings", HTMLButtonElement).addEventListener("click", () => {
  fill();
  notes.replaceChildren();
  dialog.showModal();
  showDefaults();
});
find("reset-sampling", HTMLButtonElement).addEventListener("click", () => {
  for (const { name } of SAMPLING) lasting.set(name, "");
  fill();
});
addEventListener("storage", fill);
apply();
