"""Turns the conventions of our docstrings into Markdown, as mkdocstrings reads the package."""

import re

import griffe

PARAMETERS = re.compile(r"^([a-z_]+(?:, [a-z_]+)*): ", re.MULTILINE)


def as_item(found):
    names = ", ".join(f"`{name}`" for name in found[1].split(", "))
    return f"- {names}: "


def as_markdown(paragraph):
    """A paragraph of `name: meaning` lines becomes a list, and the name of a page a link."""
    if PARAMETERS.match(paragraph):
        paragraph = PARAMETERS.sub(as_item, paragraph)
    return re.sub(r"docs/([\w-]+)\.md", r"[\1](../\1.md)", paragraph)


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = "\n\n".join(map(as_markdown, obj.docstring.value.split("\n\n")))
