// Draws a model's Markdown. It is the only place where text becomes markup.
//
// Three things keep a reply from running or loading anything: the parser leaves HTML as text and makes an image a link,
// the sanitiser lets only the parser's own elements through, and the server's content security policy forbids the rest.

import { copy } from "../clipboard.js";
import { iconButton, make } from "../dom.js";
import { morph } from "../redraw.js";
import purifier from "../vendor/dompurify/purify.es.mjs";
import highlighter from "../vendor/highlightjs/highlight.min.js";
import MarkdownIt from "../vendor/markdown-it/markdown-it.esm.min.mjs";
import { drawFormula, findFormulas } from "./formulas.js";

/** @typedef {import("../vendor/markdown-it/markdown-it.esm.min.mjs").Token} Token */

/** Highlighting more characters than this would hold up the page. */
const LONGEST_HIGHLIGHTED = 50_000;
const SANITISING = /** @type {const} */ ({
  RETURN_DOM_FRAGMENT: true,
  ALLOWED_TAGS:
    "a blockquote br code div em h1 h2 h3 h4 h5 h6 hr li ol p pre s span strong table tbody td th thead tr ul".split(
      " ",
    ),
  ALLOWED_ATTR: ["class", "href", "start", "title"],
  ADD_URI_SAFE_ATTR: ["start"],
  ALLOWED_URI_REGEXP: /^(?:https?:\/\/|mailto:)/i,
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
});
const LINE_BREAK = /<br ?\/?>/iy;

const parser = new MarkdownIt({ html: false, linkify: true, breaks: true });
const { escapeHtml } = parser.utils;
// Otherwise a file's name, such as main.py, would be taken for a host's.
parser.linkify.set({ fuzzyLink: false });
findFormulas(parser);

// A table's cell has no other way to break a line.
parser.inline.ruler.before("autolink", "line_break", (state, silent) => {
  LINE_BREAK.lastIndex = state.pos;
  if (!LINE_BREAK.test(state.src) || LINE_BREAK.lastIndex > state.posMax) return false;
  if (!silent) state.push("hardbreak", "br", 0);
  state.pos = LINE_BREAK.lastIndex;
  return true;
});

/** @param {Token[]} tokens @param {number} index */
function imageAsLink(tokens, index) {
  const image = tokens[index];
  const label = image.content ? `Image: ${image.content}` : "Image";
  return `<a href="${escapeHtml(image.attrGet("src") ?? "")}">${escapeHtml(label)}</a>`;
}

/** @param {Token[]} tokens @param {number} index */
function listing(tokens, index) {
  const [language] = tokens[index].info.trim().split(/\s/);
  const code = tokens[index].content.replace(/\n$/, "");
  const isHighlighted = code.length <= LONGEST_HIGHLIGHTED && highlighter.getLanguage(language);
  const html = isHighlighted ? highlighter.highlight(code, { language }).value : escapeHtml(code);
  const caption = `<div class="caption"><span>${escapeHtml(language)}</span></div>`;
  return `<div class="listing">${caption}<pre><code>${html}</code></pre></div>`;
}

/**
 * The parser would align a cell with an inline style, which the content security policy forbids.
 * @param {Token[]} tokens
 * @param {number} index
 */
function cellOpening(tokens, index) {
  const side = tokens[index].attrGet("style")?.replace("text-align:", "") ?? "start";
  return `<${tokens[index].tag} class="align-${side}">`;
}

Object.assign(parser.renderer.rules, {
  image: imageAsLink,
  fence: listing,
  code_block: listing,
  th_open: cellOpening,
  td_open: cellOpening,
  table_open: () => '<div class="table"><table>',
  table_close: () => "</table></div>",
});

/** The listing may have grown since its button was made. @param {MouseEvent} click */
function copyListing(click) {
  const code = /** @type {Element} */ (click.currentTarget).closest(".listing")?.querySelector("code");
  return copy(code?.textContent ?? "", click);
}

/** @param {Token[]} tokens */
function drawBlock(tokens) {
  const block = purifier.sanitize(parser.renderer.render(tokens, parser.options, {}), SANITISING);
  for (const link of block.querySelectorAll("a")) {
    if (link.hasAttribute("href")) Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
    else link.replaceWith(...link.childNodes);
  }
  for (const caption of block.querySelectorAll(".listing > .caption"))
    caption.append(iconButton("copy", "Copy code", copyListing));
  // What scrolls sideways must take the focus, or a keyboard could not scroll it.
  for (const wide of block.querySelectorAll("pre, .table, div.formula")) wide.setAttribute("tabindex", "0");
  block.querySelectorAll(".formula").forEach(drawFormula);
  return block;
}

/** Splits a text into its outermost blocks. Two with the same source are drawn alike. @param {string} text */
function blocksOf(text) {
  /** @type {{references?: object}} */
  const environment = {};
  const tokens = parser.parse(text, environment);
  const lines = text.split(/\r\n?|\n/);
  // A link may be defined far below its use.
  const references = JSON.stringify(environment.references ?? {});
  /** @type {{source: string, tokens: Token[]}[]} */
  const blocks = [];
  for (const token of tokens) {
    if (token.level === 0 && token.nesting >= 0)
      blocks.push({ source: references + lines.slice(...(token.map ?? [])).join("\n"), tokens: [] });
    blocks[blocks.length - 1].tokens.push(token);
  }
  return blocks;
}

/** As its text grows, it draws only the blocks that have changed. */
export class MarkdownView {
  element = make("div", { className: "markdown" });
  #text = "";
  /** The source of each of the element's children. @type {string[]} */
  #sources = [];

  /** @param {string} text */
  show(text) {
    if (text === this.#text) return;
    this.#text = text;
    const blocks = blocksOf(text);
    const holders = [...this.element.children];
    holders.slice(blocks.length).forEach((holder) => holder.remove());
    blocks.forEach(({ source, tokens }, index) => {
      if (source === this.#sources[index]) return;
      morph(holders[index] ?? this.element.appendChild(make("div", { dir: "auto" })), drawBlock(tokens));
    });
    this.#sources = blocks.map(({ source }) => source);
  }
}
