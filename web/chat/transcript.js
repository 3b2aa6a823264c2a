// Shows the open conversation, and follows a reply as it grows.

import { catalogueEvents, chosenModel, library } from "../catalogue.js";
import { find, note } from "../dom.js";
import { arrange } from "../redraw.js";
import { place } from "../shell.js";
import { chatEvents, conversations, open, turns, writing } from "./conversations.js";
import { MessageView } from "./message.js";

/** After drawing a growing reply, the page rests so many times as long. The model may need the same processor. */
const REST_FACTOR = 8;
const SHORTEST_REST_MS = 40;
const NEAR_END_PX = 24;
const scroller = find("scroller", HTMLElement);
const log = find("messages", HTMLElement);
const latest = find("latest", HTMLButtonElement);
const missing = note(
  "warning",
  "This browser does not have that conversation. Each address of a server keeps its own.",
);

/** @type {Map<string, MessageView>} */
let views = new Map();
let shownId = "";
let isFollowing = true;
let lastTop = 0;
let nextDrawing = 0;
let isDrawingDue = false;

export function followEnd() {
  isFollowing = true;
  latest.hidden = true;
  scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
}

function show() {
  const shown = turns();
  const live = writing.get(open.id)?.reply;
  const earlierViews = views;
  const focused = document.activeElement;
  const focusedAt = [...log.children].findIndex((element) => element.contains(focused));
  views = new Map(shown.map(({ message }) => [message.id, earlierViews.get(message.id) ?? new MessageView(message)]));
  const isMissing = open.id && open.isRead && !shown.length;
  arrange(log, isMissing ? [missing] : [...views.values()].map((view) => view.element));
  shown.forEach((turn, index) => {
    views
      .get(turn.message.id)
      ?.show(turn, { isLive: turn.message === live, isLast: index === shown.length - 1, isBusy: Boolean(live) });
  });
  if (focusedAt >= 0 && !focused?.isConnected) passFocus(log.children[focusedAt], focused?.getAttribute("name") ?? "");
  find("welcome", HTMLElement).hidden = Boolean(open.id);
  if (place().view === "chat")
    document.title = [conversations.get(open.id)?.title, "snapserve"].filter(Boolean).join(" · ");
  if (shownId !== open.id) followEnd();
  shownId = open.id;
}

/**
 * When another version takes a message's place, its control of the same name gets the focus.
 * @param {Element | undefined} heir
 * @param {string} name
 */
function passFocus(heir, name) {
  const control = heir?.querySelector(`[name="${CSS.escape(name)}"]`);
  if (control instanceof HTMLElement) control.focus({ preventScroll: true });
  else if (matchMedia("(pointer: fine)").matches) find("prompt", HTMLElement).focus();
}

function drawGrowth() {
  isDrawingDue = false;
  const start = performance.now();
  const reply = writing.get(open.id)?.reply;
  if (reply) views.get(reply.id)?.showContent(reply, true);
  // Reading a height lays the page out now, so that the layout counts in the time.
  void log.offsetHeight;
  const end = performance.now();
  nextDrawing = end + Math.max(SHORTEST_REST_MS, REST_FACTOR * (end - start));
}

chatEvents.addEventListener("turns", show);
chatEvents.addEventListener("growth", () => {
  if (isDrawingDue) return;
  isDrawingDue = true;
  setTimeout(() => requestAnimationFrame(drawGrowth), nextDrawing - performance.now());
});
catalogueEvents.addEventListener("change", () => {
  const lacksModel = Boolean(library) && !chosenModel();
  find("has-model", HTMLElement).hidden = lacksModel;
  find("lacks-model", HTMLElement).hidden = !lacksModel;
});

/** The page stops following when the user scrolls up, and follows again at the end. */
function noticeScrolling() {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
  if (isAtEnd || scroller.scrollTop < lastTop) isFollowing = isAtEnd;
  lastTop = scroller.scrollTop;
  latest.hidden = isFollowing;
}

scroller.addEventListener("scroll", noticeScrolling);
// What the user unfolds or edits must not move away from under the pointer.
log.addEventListener(
  "click",
  (event) => {
    if (event.target instanceof Element && event.target.closest("details:not([open]) > summary, [name=Edit]"))
      isFollowing = false;
  },
  { capture: true },
);
const growth = new ResizeObserver(() => {
  noticeScrolling();
  if (isFollowing) followEnd();
});
growth.observe(log);
growth.observe(scroller);
latest.addEventListener("click", () => {
  followEnd();
  if (matchMedia("(pointer: fine)").matches) find("prompt", HTMLElement).focus();
});
