// Runs a benchmark of the chosen model across devices.

import { catalogueEvents, chosenModel, devicesFor, unit } from "../catalogue.js";
import { stream } from "../client.js";
import { find, make, note } from "../dom.js";
import { explain, Refusal } from "../failures.js";
import { askForKey } from "../key.js";
import { redraw } from "../redraw.js";
import { addReport } from "./reports.js";

const form = find("bench", HTMLFormElement);
const starter = find("measure", HTMLButtonElement);
const progress = find("progress", HTMLElement);
const notes = find("bench-notes", HTMLElement);

/** @type {AbortController | null} */
let running = null;

function offerDevices() {
  const devices = devicesFor(chosenModel());
  redraw(find("devices", HTMLElement), devices, () =>
    devices.map((device) => {
      const box = make("input", { type: "checkbox", name: "device", value: device.id, checked: true });
      return make("label", { className: "check", title: device.description }, box, unit(device));
    }),
  );
}

/** @param {FormData} fields @param {AbortSignal} signal */
async function measure(fields, signal) {
  const model = chosenModel()?.id;
  if (!model) throw new Error("There is no model to measure. Pull one in the library.");
  const counts = ["n_prompt", "n_gen", "repetitions"].map((name) => [name, Number(fields.get(name))]);
  const cells = fields.getAll("device").map((device) => ({ device, cell_id: device }));
  if (!cells.length) throw new Error("Choose a device.");
  let cell = "";
  let measured = 0;
  for await (const event of stream("bench", { ...Object.fromEntries(counts), model, cells }, signal)) {
    if (event.type === "cell") {
      cell = `${unit({ id: event.cell_id })} (${event.cell} of ${event.cells})`;
      progress.textContent = `${cell}: loading`;
    } else if (event.type === "cooling") {
      progress.textContent = `${cell}: waiting for the machine to cool`;
    } else if (event.type === "run") {
      progress.textContent = `${cell}: run ${event.run} of ${event.runs}`;
    } else if (event.type === "failure") {
      const { cell_id, error } = event.failure;
      notes.append(note("error", `${unit({ id: cell_id })}: ${explain(new Refusal(error), model)}`));
    } else if (event.type === "report") {
      measured += 1;
      addReport(event.report);
    } else if (event.type === "summary") {
      const { prefill, decode } = event.summary.recommendation;
      const best = measured > 1 ? `: prefill is fastest on ${prefill.device}, and decode on ${decode.device}` : "";
      progress.textContent = measured ? `Measured ${model}${best}.` : "";
    }
  }
}

catalogueEvents.addEventListener("change", offerDevices);
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (running) return running.abort();
  notes.replaceChildren();
  running = new AbortController();
  starter.textContent = "Cancel";
  try {
    await measure(new FormData(form), running.signal);
  } catch (error) {
    progress.textContent = running.signal.aborted ? "Cancelled." : "";
    if (!running.signal.aborted) notes.append(note("error", explain(error)));
    if (error instanceof Refusal && error.code === "insufficient_permissions") askForKey("Enter an admin's key.");
  }
  running = null;
  starter.textContent = "Run";
});
