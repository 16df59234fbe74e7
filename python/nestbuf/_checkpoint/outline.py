"""What is saved where, as a restore will see it. No tensor is read."""

from __future__ import annotations

import functools
from typing import Any

from .. import _core
from .._frameworks import host
from .._frameworks.holders import Path


class Outline:
    """`sketch` has the keys of the template, which `renames` go by."""

    def __init__(
        self, part: _core.checkpoint.Part, renames: list[tuple[Any, Any]], sketch: Any
    ) -> None:
        self.part, self._renames, self._sketch = part, renames, sketch
        self.entries = _core.checkpoint.outline(part, renames, sketch)
        """By path: a container's keys in a list, a tensor's dtype and dims, or None."""

    def origin(self, path: Path) -> tuple[Outline, Path] | None:
        """Where the leaf at this path is in the file, and the outline without the renames."""
        if path not in self.entries or type(self.entries[path]) is list:
            return None
        if not self._renames:
            return self, path
        original, origins = self._traced
        return original, origins[path]

    @functools.cached_property
    def _traced(self) -> tuple[Outline, dict[Path, Path]]:
        """The core renames a likeness of the file, in which each leaf's dims give its number."""
        original, empty = Outline(self.part, [], None), host.import_numpy().empty
        paths = list(original.entries)
        nodes: dict[Path, Any] = {}
        for number, (path, entry) in enumerate(original.entries.items()):
            nodes[path] = {} if type(entry) is list else empty((0, number), "uint8")
            if path:
                nodes[path[:-1]][path[-1]] = nodes[path]
        saving = _core.checkpoint.SaveOptions({}, False, 1, None, None, False, None)
        loading = _core.checkpoint.LoadOptions(False, 1, None, None, None)
        part = _core.checkpoint.open_buffer(_core.checkpoint.save_bytes(nodes[()], saving), loading)
        moved = _core.checkpoint.outline(part, self._renames, self._sketch).items()
        return original, {path: paths[each[1][1]] for path, each in moved if type(each) is tuple}
