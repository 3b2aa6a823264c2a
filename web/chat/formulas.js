// Finds TeX in Markdown, as models write it, and draws it as MathML.

import temml from "../vendor/temml/temml.mjs";

/** @typedef {import("../vendor/markdown-it/markdown-it.esm.min.mjs").default} MarkdownIt */

/**
 * A dollar opens a formula only before a character that is no space, and closes one only after such a character and
 * before no digit. So prices stay text. The bounds keep a text with many openings and no closing quick to read.
 */
const INLINE = /\\\((.{1,2000}?)\\\)|\$\$(.{1,2000}?)\$\$|\$(?![\s$])([^$`\n]{1,500}?)(?<![\s\\])\$(?!\w)/sy;
const MOST_LINES = 100;
const CLOSINGS = /** @type {Record<string, string>} */ ({ $$: "$$", "\\[": "\\]" });
/** No rule or gap may be longer than this, in ems and in points. @type {[number, number]} */
const LARGEST_SIZE = [20, 200];

/** @param {import("../vendor/markdown-it/markdown-it.esm.min.mjs").InlineState} state @param {boolean} silent */
function inlineFormula(state, silent) {
  INLINE.lastIndex = state.pos;
  const match = INLINE.exec(state.src);
  if (!match || INLINE.lastIndex > state.posMax) return false;
  if (!silent) state.push("formula", "", 0).content = match[1] ?? match[2] ?? match[3];
  state.pos = INLINE.lastIndex;
  return true;
}

/**
 * A formula that begins a line and ends one, with no empty line in it.
 * @param {import("../vendor/markdown-it/markdown-it.esm.min.mjs").BlockState} state
 * @param {number} first
 * @param {number} end
 * @param {boolean} silent
 */
function blockFormula(state, first, end, silent) {
  const lineAt = (/** @type {number} */ line) =>
    state.src.slice(state.bMarks[line] + state.tShift[line], state.eMarks[line]);
  const opening = lineAt(first).slice(0, 2);
  if (!Object.hasOwn(CLOSINGS, opening)) return false;
  const lines = [];
  for (let line = first; line < Math.min(end, first + MOST_LINES) && !state.isEmpty(line); line++) {
    const text = lineAt(line)
      .slice(line === first ? opening.length : 0)
      .trimEnd();
    const closing = text.indexOf(CLOSINGS[opening]);
    lines.push(closing < 0 ? text : text.slice(0, closing));
    if (closing < 0) continue;
    if (closing + 2 < text.length) return false;
    if (silent) return true;
    state.line = line + 1;
    Object.assign(state.push("formula_block", "", 0), { content: lines.join("\n"), map: [first, state.line] });
    return true;
  }
  return false;
}

/** Has a parser give each formula's TeX as the text of an element of the class `formula`. @param {MarkdownIt} parser */
export function findFormulas(parser) {
  const { escapeHtml } = parser.utils;
  parser.inline.ruler.before("escape", "formula", inlineFormula);
  parser.block.ruler.before("fence", "formula_block", blockFormula, { alt: ["paragraph", "blockquote", "list"] });
  parser.renderer.rules.formula = (tokens, index) =>
    `<span class="formula">${escapeHtml(tokens[index].content)}</span>`;
  parser.renderer.rules.formula_block = (tokens, index) =>
    `<div class="formula">${escapeHtml(tokens[index].content)}</div>`;
}

/** TeX that cannot be drawn is shown as it was written. @param {Element} holder */
export function drawFormula(holder) {
  const tex = holder.textContent ?? "";
  try {
    temml.render(tex, holder, { displayMode: holder.tagName === "DIV", throwOnError: true, maxSize: LARGEST_SIZE });
  } catch {
    holder.textContent = tex;
    holder.classList.add("is-unreadable");
  }
  // A label could otherwise take the id of a part of the page, and a reference could change its address.
  for (const element of holder.querySelectorAll("[id], [href]")) {
    element.removeAttribute("id");
    element.removeAttribute("href");
  }
}
