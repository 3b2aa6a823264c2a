"""Compares the reply that a page shows with the one that its example really got."""

import json
import re


def difference(shown, output):
    """None if the block `shown` is a true, shortened form of the output."""
    if shown.mark == "varies":
        return None if output.strip() else "there is no output"
    if shown.language == "text":
        return missing_line(shown.code, output)
    try:
        return missing_value(json.loads(shown.code), json.loads(output), "reply")
    except ValueError as error:
        return f"the reply or the output is not JSON: {error}"


def missing_line(shown, output):
    """The lines must come in order. A number stands for any number, and `…` for any text."""
    position = 0
    for line in filter(str.strip, shown.splitlines()):
        pattern = ""
        for index, piece in enumerate(re.split(r"(\s*…\s*|\s+|-?\d(?:[\d.,]*\d)?)", line.strip())):
            if index % 2 == 0:
                pattern += re.escape(piece)
            elif "…" in piece:
                pattern += ".*?"
            else:
                pattern += r"\s+" if piece.isspace() else r"-?\d(?:[\d.,]*\d)?"
        found = re.compile(pattern).search(output, position)
        if not found:
            return f"the output lacks the line `{line}`"
        position = found.end()
    return None


def kind(value):
    return "number" if type(value) in (int, float) else type(value).__name__


def missing_value(shown, real, place):
    if kind(shown) != kind(real):
        return f"{place} is a {kind(real)}, and is shown as a {kind(shown)}"
    if isinstance(shown, dict):
        for key, value in shown.items():
            if key not in real:
                return f"{place} has no `{key}`"
            if fault := missing_value(value, real[key], f"{place}.{key}"):
                return fault
    if isinstance(shown, list):
        for item in shown:
            faults = [missing_value(item, candidate, f"{place}[]") for candidate in real]
            if all(faults):
                return faults[0] if faults else f"{place} is empty"
    return None
