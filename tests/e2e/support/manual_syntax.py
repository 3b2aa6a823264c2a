"""Checks what a page shows without running it: a block's syntax, and snapserve's commands and flags."""

import ast
import functools
import json
import re
import subprocess

import tomllib
import yaml

from support import needs

FLAG = re.compile(r"(?<![\w-])(--[a-z][\w-]*|-[a-z](?![\w-]))")
# The program's name at the start of a command, what follows it, and the rest of that command.
COMMAND = re.compile(
    r"(?:^|[|;&(]|adb shell)\s*(?:\w+=\S* )*(?:\S*[/\\])?snapserve(?:\.exe)? +([a-z][\w-]*)([^|;&#\n]*)",
    re.MULTILINE,
)


def parse_shell(code):
    result = subprocess.run(["bash", "-n"], input=code, text=True, capture_output=True, check=False)
    if result.returncode:
        raise SyntaxError(result.stderr)


PARSERS = {
    "sh": parse_shell,
    "python": ast.parse,
    "json": json.loads,
    "toml": tomllib.loads,
    "yaml": yaml.safe_load,
}


@functools.cache
def help_of(command):
    """Empty if there is no such command."""
    needs.provide("binary")
    arguments = [needs.BINARY, *command.split(), "--help"]
    return subprocess.run(arguments, text=True, capture_output=True, check=False).stdout


@functools.cache
def all_flags():
    commands = ["", *re.findall(r"^  ([a-z]+) ", help_of(""), re.MULTILINE)]
    return {flag for command in commands for flag in FLAG.findall(help_of(command))}


def unknown_words(code):
    unquoted = re.sub(r"\"[^\"]*\"|'[^']*'", "TEXT", code.replace("\\\n", " "))
    for command, rest in COMMAND.findall(unquoted):
        if command == "help":
            continue
        if not help_of(command):
            yield f"snapserve has no command `{command}`"
            continue
        known = FLAG.findall(help_of(command))
        yield from (
            f"`snapserve {command}` has no {flag}" for flag in FLAG.findall(rest) if flag not in known
        )


def faults(page):
    for block in page.blocks:
        if block.mark in ("illustration", "from"):
            continue
        try:
            PARSERS.get(block.language, str)(block.code)
        except (SyntaxError, ValueError, yaml.YAMLError) as error:
            yield block.line, f"the block is not {block.language}: {error}"
        if block.language in ("sh", "powershell"):
            yield from ((block.line, fault) for fault in unknown_words(block.code))

    for line, span in page.inline("code_inline"):
        yield from ((line, fault) for fault in unknown_words(span.content))
        # A flag that stands alone is snapserve's. Another program's is written after that program's name.
        if span.content.startswith("--"):
            unknown = set(FLAG.findall(span.content)) - all_flags()
            yield from ((line, f"no command of snapserve has {flag}") for flag in sorted(unknown))
