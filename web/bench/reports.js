// The reports that the server has stored, and which of them the chart shows.

import { get } from "../client.js";
import { badge, facts, find, make, note, setText } from "../dom.js";
import { explain, sentence } from "../failures.js";
import { figure, moment } from "../format.js";
import { redraw, redrawList } from "../redraw.js";
import { deviceOf, drawChart, workOf } from "./chart.js";

/** @typedef {import("./chart.js").Report} Report */

const MOST_REPORTS = 200;
const notes = find("report-notes", HTMLElement);

/** The newest is first. @type {Report[]} */
let reports = [];
/** The keys of the reports that the user has ticked, or null before any is. @type {Set<string> | null} */
let ticked = null;

/** A report has no id, but no two agree in all of this. @param {Report} report */
const keyOf = (report) => `${report.created} ${report.cell_id} ${report.agg.prefill_tps.median}`;

/** A report of logits has no speeds. @param {any} report */
const hasSpeeds = (report) => report?.agg?.prefill_tps && report.agg.decode_tps && report.params && report.warnings;

/** Each device's newest report of the model and the work that were measured last. */
function latestComparison() {
  const alike = reports.filter((report) => report.model === reports[0].model && workOf(report) === workOf(reports[0]));
  return new Set(new Map(alike.reverse().map((report) => [deviceOf(report), keyOf(report)])).values());
}

/** @param {{report: Report, isShown: boolean}} row */
function reportRow({ report, isShown }) {
  const box = make("input", { type: "checkbox", name: "shown", checked: isShown });
  box.onchange = () => {
    ticked ??= latestComparison();
    ticked[box.checked ? "add" : "delete"](keyOf(report));
    show();
  };
  const { prefill_tps, decode_tps } = report.agg;
  const name = make("span", { className: "name" }, make("b", {}, report.model), badge("device", deviceOf(report)));
  const about = make("span", { className: "about" }, name, facts(workOf(report), moment(report.created)));
  return [
    make(
      "label",
      {},
      box,
      about,
      facts(`prefill ${figure(prefill_tps.median)} tok/s`, `decode ${figure(decode_tps.median)} tok/s`),
    ),
  ];
}

function show() {
  const shown = ticked ?? latestComparison();
  const rows = reports.map((report) => ({ report, isShown: shown.has(keyOf(report)) }));
  redrawList(find("reports", HTMLElement), rows, (row) => keyOf(row.report), reportRow);
  setText(find("report-count", HTMLElement), reports.length ? "Tick the ones to compare" : "None is stored yet");
  drawChart(reports.filter((report) => shown.has(keyOf(report))));
}

/** Shows a report that has just been made, beside those that it can be compared with. @param {Report} report */
export function addReport(report) {
  reports = [report, ...reports.filter((other) => keyOf(other) !== keyOf(report))];
  ticked = null;
  show();
}

export async function readReports() {
  try {
    /** @type {{reports: Report[], warnings: string[]}} */
    const stored = await get(`bench?limit=${MOST_REPORTS}`);
    reports = stored.reports.filter(hasSpeeds);
    redraw(notes, stored.warnings, () => stored.warnings.map((text) => note("warning", sentence(text))));
    show();
  } catch (error) {
    redraw(notes, explain(error), () => [note("error", `The reports cannot be read. ${explain(error)}`)]);
  }
}
