// Draws reports side by side, as bars.

import { find, make, note } from "../dom.js";
import { sentence } from "../failures.js";
import { figure, moment } from "../format.js";
import { redraw } from "../redraw.js";

/** @typedef {{median: number, min: number, max: number}} Spread */
/**
 * @typedef {{model: string, cell_id: string, device: string, device_id: string | null, created: number,
 *   warnings: string[], params: Parameters, agg: {prefill_tps: Spread, decode_tps: Spread}}} Report
 * @typedef {{n_prompt: number, n_gen: number, n_depth: number, concurrency: number, n_threads: number,
 *   spec_type?: string}} Parameters
 */

/** The style has a colour for so many devices. */
const COLOURS = 5;
const chart = find("chart", HTMLElement);

/** Two accelerators of one class differ in their names alone. @param {Report} report */
export const deviceOf = ({ device, device_id }) =>
  device_id && device_id !== device ? `${device} (${device_id})` : device;

/** What was asked of the device. Only reports that agree in it can be compared fairly. @param {Report} report */
export function workOf({ params }) {
  const parts = [`${figure(params.n_prompt)} tokens in, ${figure(params.n_gen)} out`];
  if (params.n_depth) parts.push(`after ${figure(params.n_depth)}`);
  if (params.concurrency > 1) parts.push(`${params.concurrency} requests at once`);
  if (params.spec_type) parts.push(`drafted by ${params.spec_type}`);
  return parts.join(", ");
}

/** What reports have in common goes in the caption, and the rest beside their bars. @param {Report[]} reports */
function describe(reports) {
  const differs = (/** @type {(report: Report) => string} */ trait) => new Set(reports.map(trait)).size > 1;
  /** @type {((report: Report) => string)[]} */
  const traits = [(report) => report.model, workOf];
  const details = traits.filter(differs);
  /** @type {typeof traits} */
  const tieBreakers = [(report) => `threads: ${report.params.n_threads}`, (report) => moment(report.created)];
  const detailOf = (/** @type {Report} */ report) => details.map((trait) => trait(report)).join(" · ");
  for (const trait of tieBreakers.filter(differs)) {
    if (new Set(reports.map((report) => deviceOf(report) + detailOf(report))).size < reports.length)
      details.push(trait);
  }
  const shared = traits.filter((trait) => !differs(trait)).map((trait) => trait(reports[0]));
  return { caption: shared.join(" · "), detailOf, isFair: !differs(workOf) };
}

/**
 * @param {string} title
 * @param {keyof Report["agg"]} rate
 * @param {Report[]} reports
 * @param {(report: Report) => string} detailOf
 */
function panel(title, rate, reports, detailOf) {
  const most = Math.max(...reports.map((report) => report.agg[rate].max)) || 1;
  const share = (/** @type {number} */ value) => `${(100 * value) / most}%`;
  const devices = [...new Set(reports.map(deviceOf))];
  const rows = reports.map((report) => {
    const { median, min, max } = report.agg[rate];
    const bar = make("div", { className: `bar series-${devices.indexOf(deviceOf(report)) % COLOURS}` });
    const range = make("div", { className: "range" });
    bar.style.width = share(median);
    range.style.left = share(min);
    range.style.width = share(max - min);
    const label = make(
      "span",
      {},
      make("b", {}, deviceOf(report)),
      " ",
      make("span", { className: "muted" }, detailOf(report)),
    );
    const track = make("div", { className: "track", title: `${figure(min)} to ${figure(max)}` }, bar, range);
    return make("li", {}, label, make("b", { className: "value" }, figure(median)), track);
  });
  const heading = make("h3", {}, `${title} `, make("span", { className: "muted" }, "tokens a second"));
  return make("div", { className: "panel" }, heading, make("ul", {}, ...rows));
}

/** @param {Report[]} chosen */
export function drawChart(chosen) {
  const reports = [...chosen].sort((one, other) => deviceOf(one).localeCompare(deviceOf(other)));
  chart.hidden = !reports.length;
  redraw(chart, reports, () => {
    if (!reports.length) return [];
    const { caption, detailOf, isFair } = describe(reports);
    const warnings = reports.flatMap((report) =>
      report.warnings.map((text) => `${deviceOf(report)}: ${sentence(text)}`),
    );
    if (!isFair) warnings.unshift("These reports measured different work, so their speeds do not compare fairly.");
    return [
      make(
        "figcaption",
        { className: "spread" },
        make("h2", {}, "Comparison"),
        make("span", { className: "muted" }, caption),
      ),
      make(
        "div",
        { className: "panels" },
        panel("Prefill", "prefill_tps", reports, detailOf),
        panel("Decode", "decode_tps", reports, detailOf),
      ),
      note("muted", "A bar is the median. The line on it goes from the slowest run to the fastest."),
      ...[...new Set(warnings)].map((text) => note("warning", text)),
    ];
  });
}
