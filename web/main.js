// Starts the page, and keeps it in step with the server.

import "./bench/measure.js";
import "./chat/composer.js";
import "./chat/history.js";
import "./chat/archive.js";
import "./library/models.js";
import "./library/pulls.js";
import { readReports } from "./bench/reports.js";
import { readDevices, readLibrary } from "./catalogue.js";
import { find, setText } from "./dom.js";
import { forgetEngines, readEngines } from "./engines.js";
import { explain, Refusal } from "./failures.js";
import { askForKey, keyEvents, keyWasAccepted } from "./key.js";
import { focusContent, place, placeEvents, showPlace } from "./shell.js";

const POLL_MS = 1000;
/** Listing the library reads the disk, so outside its own view it is read only this often. */
const LIBRARY_MS = 30_000;
const status = find("status", HTMLElement);
const outage = find("outage", HTMLElement);

/** When everything was last read, or null if it is to be read at the next poll. @type {number | null} */
let lastRead = null;
/** Ends the pause between two polls. */
let wake = () => {};

async function poll() {
  await readEngines();
  const state = (await fetch("ready")).ok ? "ready" : "loading";
  if (lastRead === null || state !== status.textContent || Date.now() - lastRead > LIBRARY_MS) {
    lastRead = Date.now();
    await readDevices();
    await readLibrary();
    if (place().view === "benchmarks") await readReports();
  } else if (place().view === "library") {
    await readLibrary();
  }
  return state;
}

/** @param {string} state @param {string} trouble */
function showState(state, trouble = "") {
  setText(status, state);
  status.className = `badge ${state}`;
  setText(outage, trouble);
  outage.hidden = !trouble;
}

/** @param {unknown} error */
function showFailure(error) {
  forgetEngines();
  if (error instanceof Refusal && error.status === 401) {
    showState("locked");
    askForKey(explain(error), true);
  } else {
    showState("offline", `${explain(error)} The page keeps trying.`);
  }
}

function readAllSoon() {
  lastRead = null;
  wake();
}

showPlace();
focusContent();
keyEvents.addEventListener("change", readAllSoon);
placeEvents.addEventListener("change", readAllSoon);
document.addEventListener("visibilitychange", readAllSoon);
for (;;) {
  const pause = new Promise((resolve) => (wake = () => resolve(null)));
  if (!document.hidden) {
    try {
      showState(await poll());
      keyWasAccepted();
    } catch (error) {
      showFailure(error);
    }
  }
  const timer = setTimeout(wake, POLL_MS);
  await pause;
  clearTimeout(timer);
}
