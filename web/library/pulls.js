// Pulls models into the library, and shows the pulls that are under way.

import { catalogueEvents, library, refreshLibrary } from "../catalogue.js";
import { post } from "../client.js";
import { button, facts, find, make, note } from "../dom.js";
import { capitalised, explain, Refusal, Unreachable } from "../failures.js";
import { size } from "../format.js";
import { redraw, redrawList } from "../redraw.js";

/** @typedef {import("../catalogue.js").Pull} Pull */

const wanted = find("wanted", HTMLInputElement);
const pullNotes = find("pull-notes", HTMLElement);

/** How many of this tab's requests wait for a pull. */
let awaitedPulls = 0;
/**
 * By pull that no request of this tab waits for, the models that there were before it.
 * @type {Map<string, string[]>}
 */
const watchedPulls = new Map();

/** @param {string} model */
const cancel = (model) =>
  post("v1/library/cancel", { model }).then(refreshLibrary, (error) => pullNotes.append(note("error", explain(error))));

/**
 * The progress is drawn apart from its row, so that the button stays under the pointer.
 * @param {Pull[]} pulls
 * @param {boolean} isAdmin
 */
function showPulls(pulls, isAdmin) {
  const list = find("pulls", HTMLElement);
  redrawList(
    list,
    pulls.map(({ model }) => ({ model, isAdmin })),
    (row) => row.model,
    ({ model }) => [make("div", { className: "about" }), ...(isAdmin ? [button("Cancel", () => cancel(model))] : [])],
  );
  pulls.forEach((pull, index) => {
    const { model, status, file, completed_bytes: done, total_bytes: total } = pull;
    redraw(list.children[index].children[0], pull, () => [
      make("h3", {}, model),
      make("progress", { ariaLabel: `Pulling ${model}`, ...(total ? { max: total, value: done } : {}) }),
      facts(capitalised(status), ...(file ? [file] : []), ...(total ? [`${size(done)} of ${size(total)}`] : [])),
    ]);
  });
}

/**
 * Only the request that waits for a pull learns why it failed, and a reload loses that request.
 * @param {Pull[]} pulls
 * @param {string[]} ids
 */
function noticeEndedPulls(pulls, ids) {
  for (const [model, before] of watchedPulls) {
    if (pulls.some((pull) => pull.model === model)) continue;
    watchedPulls.delete(model);
    if (ids.every((id) => before.includes(id))) {
      pullNotes.append(
        note("warning", `The pull of ${model} ended without adding a model. Pull it again to go on, or to see why.`),
      );
    }
  }
  if (awaitedPulls) return;
  for (const { model } of pulls) if (!watchedPulls.has(model)) watchedPulls.set(model, ids);
}

/** @param {string} model */
async function pull(model) {
  const outcome = note("muted", `Pulling ${model}…`);
  outcome.role = "status";
  if (!awaitedPulls) pullNotes.replaceChildren();
  pullNotes.append(outcome);
  awaitedPulls += 1;
  try {
    const { id } = await post("v1/library/pull", { model });
    outcome.textContent = `${id} is in the library.`;
  } catch (error) {
    if (error instanceof Refusal && error.code === "pull_cancelled") {
      outcome.textContent = `The pull of ${model} was cancelled.`;
    } else {
      const lead =
        error instanceof Unreachable ? `The page lost track of the pull of ${model}.` : `${model} was not pulled.`;
      outcome.replaceWith(note("error", `${lead} ${explain(error)}`));
      wanted.value ||= model;
    }
  }
  await refreshLibrary();
  awaitedPulls -= 1;
}

catalogueEvents.addEventListener("change", () => {
  if (!library) return;
  const { data: models, pulls, is_admin: isAdmin } = library;
  find("start-pull", HTMLButtonElement).disabled = wanted.disabled = !isAdmin;
  showPulls(pulls, isAdmin);
  noticeEndedPulls(
    pulls,
    models.map(({ id }) => id),
  );
});
find("pull", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  const model = wanted.value.trim();
  wanted.value = "";
  if (model) pull(model);
});
