"""The note on a leaf, as entries. docs/format.md gives the grammar and what each entry means.

A note from a file is untrusted, so whoever reads an entry checks that it fits the leaf.
"""

from __future__ import annotations

import re

_NUMBERS = re.compile(r"[0-9]{1,19}(,[0-9]{1,19})*")


def write(**entries: str) -> str:
    return ";".join(
        f"{name}={text.replace('%', '%25').replace(';', '%3B')}" for name, text in entries.items()
    )


def read(note: str) -> dict[str, str]:
    entries = (entry.partition("=") for entry in note.split(";") if entry)
    return {name: text.replace("%3B", ";").replace("%25", "%") for name, _, text in entries}


def numbers(note: str, name: str) -> tuple[int, ...]:
    """The numbers of an entry. There are none if it is absent or malformed."""
    text = read(note).get(name, "")
    return tuple(map(int, text.split(","))) if _NUMBERS.fullmatch(text) else ()
