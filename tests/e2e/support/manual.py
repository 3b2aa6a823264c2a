"""Reads a page of the manual: its code blocks, its links and its anchors."""

import collections
import dataclasses
import functools
import re
import textwrap
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from support import needs

MARK = re.compile(r"<!-- (?:(from|tested by|needs): (.+?)|(illustration|varies)) -->")


@dataclasses.dataclass
class Block:
    line: int
    language: str
    code: str
    # The comment before the block, such as `needs: a phone`, as its two parts.
    mark: str | None = None
    argument: str | None = None
    reply: "Block | None" = None

    @property
    def is_run(self):
        return self.mark is None and self.language in ("sh", "python", "toml")

    def answers(self, earlier):
        is_output = self.language in ("json", "text") and self.mark in (None, "varies")
        return is_output and earlier.is_run and earlier.language != "toml" and earlier.reply is None


class Page:
    def __init__(self, path):
        self.path = path
        self.tokens = MarkdownIt("commonmark").enable("table").parse(path.read_text())

    @functools.cached_property
    def blocks(self):
        """A reply is not among them: it belongs to the last block before it, under the same heading."""
        blocks, last, mark = [], None, None
        for token in self.tokens:
            if token.type in ("fence", "code_block"):
                block = Block(token.map[0] + 1, token.info.strip(), token.content)
                if mark:
                    block.mark, block.argument = mark[1] or mark[3], mark[2]
                if last and block.answers(last):
                    last.reply = block
                else:
                    blocks.append(last := block)
            elif token.type == "heading_open":
                last = None
            mark = MARK.fullmatch(token.content.strip()) if token.type == "html_block" else None
        return blocks

    def inline(self, *kinds):
        """The tokens of these kinds in paragraphs, headings and tables, each with its paragraph's line."""
        line = 1
        for token in self.tokens:
            line = token.map[0] + 1 if token.map else line
            yield from ((line, child) for child in token.children or [] if child.type in kinds)

    @functools.cached_property
    def anchors(self):
        """As GitHub makes them from the headings."""
        anchors, seen = set(), collections.Counter()
        for opening, heading in zip(self.tokens, self.tokens[1:], strict=False):
            if opening.type == "heading_open":
                words = "".join(child.content for child in heading.children)
                name = re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")
                anchors.add(f"{name}-{seen[name]}" if seen[name] else name)
                seen[name] += 1
        return anchors

    def broken_links(self):
        for line, token in self.inline("link_open", "image"):
            address = token.attrs.get("href") or token.attrs.get("src") or ""
            link = urlsplit(address)
            if link.scheme:
                continue
            target = self.path.parent / unquote(link.path) if link.path else self.path
            if not target.exists():
                yield line, f"{address} leads to no file"
            elif link.fragment and target.suffix == ".md" and link.fragment not in Page(target).anchors:
                yield line, f"{address} leads to no heading"

    def unaccounted_blocks(self):
        for block in self.blocks:
            if fault := unaccounted(block):
                yield block.line, fault


def unaccounted(block):
    """What is wrong with a block's claim to be tested, if anything."""
    if block.mark in ("from", "tested by"):
        name, _, test = block.argument.partition("::")
        file = needs.ROOT / name
        if not file.is_file():
            return f"there is no file {name}"
        if test and f"def {test}(" not in file.read_text():
            return f"{name} has no {test}"
        if block.mark == "from" and not is_excerpt(block.code, file):
            return f"the block is no part of {name}"
    elif block.mark in (None, "varies") and not block.is_run:
        return "the block is neither run, nor the reply of one that is, nor marked"
    return None


def is_excerpt(code, file: Path):
    wanted, lines = textwrap.dedent(code).splitlines(), file.read_text().splitlines()
    excerpts = ("\n".join(lines[start : start + len(wanted)]) for start in range(len(lines)))
    return bool(wanted) and any(textwrap.dedent(excerpt).splitlines() == wanted for excerpt in excerpts)
