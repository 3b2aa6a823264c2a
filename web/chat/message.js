// One message in the transcript, with its notes, its speed and its controls.

import { copy } from "../clipboard.js";
import { badge, button, facts, fitText, iconButton, make, note, setText } from "../dom.js";
import { counted, figure } from "../format.js";
import { redraw } from "../redraw.js";
import { replyAgain, say, showVersion } from "./conversations.js";
import { imagesIn, thumbnail } from "./images.js";
import { MarkdownView } from "./markdown.js";

/** @typedef {import("./tree.js").Message} Message */
/** @typedef {import("./tree.js").Turn} Turn */
/**
 * @typedef {object} Standing
 * @property {boolean} isLive This tab is writing the message.
 * @property {boolean} isLast
 * @property {boolean} isBusy This tab is writing some reply in the conversation, so no other can begin.
 */

/** A touch keyboard has no Shift+Enter, so there Enter breaks the line. @param {KeyboardEvent} event */
export function isSendKey(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return false;
  return event.ctrlKey || event.metaKey || matchMedia("(pointer: fine)").matches;
}

/** @param {Message} reply */
function endingNote({ ending, failure, text }) {
  switch (ending) {
    case "done":
      return text.trim() ? [] : [note("muted", "The model ended its turn with no answer.")];
    case "stopped":
      return [note("muted", "Stopped.")];
    case "limit":
      return [note("warning", "The reply reached the limit that Max tokens gives it in Settings.")];
    case "context":
      return [
        note(
          "warning",
          "The context is full, so the reply ends here. Start a new chat, or give the server a larger --nctx.",
        ),
      ];
    case "failed":
      return [note("error", failure ?? "The reply failed.")];
    default:
      return [note("warning", "This reply is unfinished: the page was closed, or another tab is still writing it.")];
  }
}

/** @param {Message} reply */
function speed({ model, device, timings }) {
  if (!timings) return facts(...(model ? [model] : []));
  return facts(
    ...(model ? [model] : []),
    badge("device", device ?? ""),
    `first token ${figure(timings.ttft_ms)} ms`,
    `prefill ${figure(timings.prompt_per_second)} tok/s`,
    `decode ${figure(timings.predicted_per_second)} tok/s`,
    counted(timings.predicted_n, "token"),
    `${figure(timings.cache_n)} cached`,
  );
}

/** @param {Turn} turn */
function versionPicker({ message, versions }) {
  if (versions.length < 2) return [];
  const index = versions.indexOf(message);
  const step = (/** @type {number} */ by) => () =>
    showVersion(versions[(index + by + versions.length) % versions.length]);
  const place = make("span", { className: "version" }, `${index + 1} of ${versions.length}`);
  return [iconButton("left", "Previous version", step(-1)), place, iconButton("right", "Next version", step(1))];
}

export class MessageView {
  #content = make("div", { className: "content" });
  #footer = make("div", { className: "footer" });
  #answer = new MarkdownView();
  #thoughts = new MarkdownView();
  #summary = make("summary", {});
  #reasoning = make("details", { hidden: true }, this.#summary, this.#thoughts.element);
  /** The newest state of the message. */
  #message;
  #isBusy = false;

  /** @param {Message} message */
  constructor(message) {
    this.#message = message;
    const isUsers = message.role === "user";
    this.element = make(
      "article",
      { className: message.role, ariaLabel: isUsers ? "You" : "Reply" },
      this.#content,
      this.#footer,
    );
    if (isUsers) {
      const pictures = message.images.map((src) => make("img", { src, alt: "Attached image" }));
      this.#content.append(
        make("div", { className: "pictures" }, ...pictures),
        make("p", { className: "text", dir: "auto" }, message.text),
      );
    } else {
      this.#answer.element.classList.add("text");
      this.#content.append(this.#reasoning, this.#answer.element);
      this.#reasoning.ontoggle = () => this.#showThoughts();
    }
  }

  /** @param {Turn} turn @param {Standing} standing */
  show(turn, standing) {
    const { message, versions } = turn;
    this.#message = message;
    this.#isBusy = standing.isBusy;
    this.element.ariaBusy = String(standing.isLive);
    if (message.role === "assistant") this.showContent(message, standing.isLive);
    const state = [standing, versions.map(({ id }) => id), message.ending, Boolean(message.text)];
    redraw(this.#footer, state, () =>
      message.role === "user" ? this.#usersFooter(turn) : this.#replysFooter(turn, standing),
    );
  }

  /** @param {Message} reply @param {boolean} isLive */
  showContent(reply, isLive) {
    this.#reasoning.hidden = !reply.reasoning?.trim();
    setText(this.#summary, isLive && !reply.text ? "Reasoning…" : "Reasoning");
    this.#showThoughts();
    this.#answer.show(reply.text);
  }

  /** Reasoning can be far longer than its answer, so it is drawn only while it is unfolded. */
  #showThoughts() {
    if (this.#reasoning.open) this.#thoughts.show(this.#message.reasoning ?? "");
  }

  #copier() {
    return iconButton("copy", "Copy", (click) => copy(this.#message.text, click));
  }

  /** @param {Turn} turn */
  #usersFooter(turn) {
    const edit = Object.assign(
      iconButton("edit", "Edit", () => this.#edit()),
      { disabled: this.#isBusy },
    );
    return [make("div", { className: "tools" }, ...versionPicker(turn), this.#copier(), edit)];
  }

  /** @param {Turn} turn @param {Standing} standing */
  #replysFooter(turn, { isLive, isLast, isBusy }) {
    if (isLive) return [];
    const { message } = turn;
    const again = (/** @type {boolean} */ continues) => () => replyAgain(this.#message, { continues });
    const hasBegun = Boolean(message.text || message.reasoning);
    const tools = [...versionPicker(turn), ...(message.text ? [this.#copier()] : [])];
    const starters = [
      hasBegun ? iconButton("regenerate", "Regenerate", again(false)) : button("Try again", again(false)),
    ];
    if (isLast && hasBegun && !["done", "context"].includes(message.ending ?? ""))
      starters.push(button("Continue", again(true)));
    for (const starter of starters) starter.disabled = isBusy;
    const warnings = (message.warnings ?? []).map((text) => note("warning", text));
    return [
      ...warnings,
      ...endingNote(message),
      speed(message),
      make("div", { className: "tools" }, ...tools, ...starters),
    ];
  }

  #edit() {
    const { text, images, parent } = this.#message;
    const area = make("textarea", {
      value: text,
      rows: 1,
      dir: "auto",
      ariaLabel: "Edited message",
      oninput: () => fitText(area),
    });
    const pictures = make("div", { className: "pictures" }, ...images.map((src) => thumbnail(src, () => area.focus())));
    const close = () => {
      form.remove();
      this.#content.hidden = this.#footer.hidden = false;
      /** @type {HTMLElement | null} */ (this.#footer.querySelector("[name=Edit]"))?.focus();
    };
    const choices = make(
      "div",
      { className: "choices" },
      button("Cancel", close),
      make("button", { className: "primary" }, "Send again"),
    );
    const form = make("form", { className: "editor" }, pictures, area, choices);
    form.onsubmit = (event) => {
      event.preventDefault();
      const kept = imagesIn(pictures);
      if (area.value.trim() || kept.length) say(area.value, kept, parent);
    };
    form.onkeydown = (event) => {
      if (event.key === "Escape" && !event.isComposing) close();
      if (event.target !== area || !isSendKey(event)) return;
      event.preventDefault();
      form.requestSubmit();
    };
    this.#content.hidden = this.#footer.hidden = true;
    this.element.append(form);
    fitText(area);
    area.focus();
  }
}
