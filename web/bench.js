// A benchmark across devices, drawn as bars.

import { explain, stream, unit } from "./client.js";
import { figure, find, make, note } from "./dom.js";

/** @typedef {{median: number, min: number, max: number}} Spread */
/** @typedef {{device: string, agg: {prefill_tps: Spread, decode_tps: Spread}, warnings: string[]}} Report */

const [form, button] = [find("bench", HTMLFormElement), find("measure", HTMLButtonElement)];
const [progress, charts, notes] = ["progress", "charts", "notes"].map((id) => find(id, HTMLElement));

/** @type {AbortController | null} */
let running = null;

/** @param {import("./client.js").Device[]} devices */
export function offerForBench(devices) {
  const boxes = devices.map((device) => {
    const box = make("input", { type: "checkbox", name: "device", value: device.id, checked: true });
    return make("label", { title: device.description }, box, unit(device));
  });
  find("devices", HTMLElement).replaceChildren(...boxes);
}

/**
 * A bar is the median, and the line on it goes from the slowest run to the fastest.
 * @param {string} title
 * @param {Report[]} reports
 * @param {keyof Report["agg"]} rate
 */
function chart(title, reports, rate) {
  const most = Math.max(...reports.map((report) => report.agg[rate].max));
  const share = (/** @type {number} */ value) => `${(100 * value) / most}%`;
  const rows = reports.flatMap(({ device, agg }) => {
    const { median, min, max } = agg[rate];
    const [bar, range] = ["bar", "range"].map((className) => make("div", { className }));
    [bar.style.width, range.style.left, range.style.width] = [median, min, max - min].map(share);
    const track = make("div", { className: "track", title: `${figure(min)} to ${figure(max)}` }, bar, range);
    return [make("span", {}, device), track, make("span", { className: "value" }, figure(median))];
  });
  return make("figure", {}, make("figcaption", {}, `${title}, tokens a second`), ...rows);
}

/** @param {FormData} fields @param {AbortSignal} signal */
async function measure(fields, signal) {
  const counts = ["n_prompt", "n_gen", "repetitions"].map((name) => [name, Number(fields.get(name))]);
  const cells = fields.getAll("device").map((device) => ({ device, cell_id: device }));
  if (!cells.length) throw new Error("Choose a device.");
  const model = find("model", HTMLSelectElement).value;
  /** @type {Report[]} */
  const reports = [];
  let cell = "";
  for await (const event of stream("bench", { ...Object.fromEntries(counts), model, cells }, signal)) {
    if (event.type === "cell") {
      cell = `${event.cell_id} (${event.cell} of ${event.cells})`;
      progress.textContent = `${cell}: loading`;
    } else if (event.type === "cooling") {
      progress.textContent = `${cell}: waiting for the machine to cool`;
    } else if (event.type === "run") {
      progress.textContent = `${cell}: run ${event.run} of ${event.runs}`;
    } else if (event.type === "failure") {
      notes.append(note("error", `${event.failure.cell_id}: ${event.failure.error.message}`));
    } else if (event.type === "report") {
      reports.push(event.report);
      charts.replaceChildren(chart("Prefill", reports, "prefill_tps"), chart("Decode", reports, "decode_tps"));
      for (const warning of event.report.warnings) notes.append(note("warning", `${event.report.device}: ${warning}`));
    } else if (event.type === "summary") {
      const { prefill, decode } = event.summary.recommendation;
      const best = reports.length > 1 ? `: prefill is fastest on ${prefill.device}, and decode on ${decode.device}` : "";
      progress.textContent = `${model}${best}`;
    }
  }
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (running) return running.abort();
  [charts, notes].forEach((part) => part.replaceChildren());
  [running, button.textContent] = [new AbortController(), "Cancel"];
  try {
    await measure(new FormData(form), running.signal);
  } catch (error) {
    progress.textContent = running.signal.aborted ? "Cancelled." : "";
    if (!running.signal.aborted) notes.append(note("error", explain(error)));
  }
  [running, button.textContent] = [null, "Run"];
});
