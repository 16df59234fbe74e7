"""Restoring saved state into a template. The rules for what matches are the C++ library's."""

from __future__ import annotations

import dataclasses
import warnings
from collections import deque
from collections.abc import Generator, Hashable, Iterable, Mapping, MutableMapping
from typing import Any, NamedTuple

from .. import _core
from .._errors import StructureError
from .._frameworks import framework_of
from .._values import encoding
from .loader import Loader
from .reader import KeyPath

_Path = tuple[Hashable, ...]


@dataclasses.dataclass(frozen=True)
class RestoreReport:
    """What a restore did, or would do. Paths are the template's; each stands for all below it."""

    ok: bool
    """False if there is a fault that the options do not allow."""
    restored: int
    """The number of leaves."""
    missing: list[_Path]
    unexpected: list[_Path]
    mismatched: list[tuple[_Path, str]]
    """Each with its reason."""
    cast: list[_Path]
    filled: list[_Path]
    """What was empty or None, and took what was saved."""
    _text: str = dataclasses.field(repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self._text


class RestoreError(StructureError):
    """The saved state does not fit the template, and nothing was changed."""

    report: RestoreReport


class Restored(NamedTuple):
    state: Any
    report: RestoreReport


def restore_part(
    part: _core.checkpoint.Part,
    like: Any,
    loader: Loader,
    *,
    in_place: bool = False,
    renames: Mapping[Any, KeyPath] | Iterable[tuple[KeyPath, KeyPath]] = (),
    allow_missing: bool = False,
    allow_unexpected: bool = False,
    allow_mismatched: bool = False,
    cast: bool = False,
    dry_run: bool = False,
    verify_first: bool = True,
) -> Restored:
    options = {
        "in_place": bool(in_place),
        "renames": [
            (a, b) for a, b in (renames.items() if isinstance(renames, Mapping) else renames)
        ],
        "allow_missing": allow_missing,
        "allow_unexpected": allow_unexpected,
        "allow_mismatched": allow_mismatched,
        "cast": cast,
        "dry_run": dry_run,
        "verify_first": verify_first,
    }
    state, fields, fault = _core.checkpoint.restore(part, like, loader, options)
    report = RestoreReport(*fields)
    if fault is not None:
        error = RestoreError(f"{part.file}: {fault}" if part.file else fault)
        error.reason, error.file, error.report = fault, part.file or None, report
        raise error
    if dry_run:
        return Restored(like, report)
    if not report.restored and (report.missing or report.mismatched):
        warnings.warn(f"nothing was restored: {report!s:.500}", stacklevel=3)
    return Restored(_write_back(like, state) if in_place else state, report)


def _one_level(node: Any) -> tuple[list[Any], _core.Descriptor]:
    return encoding.EXPANDING.flatten(node, lambda child: child is not node)


def _write_back(old: Any, new: Any) -> Any:
    """Gives the template's mutable containers what `new` holds. Returns what stands for `old`."""
    open_nodes, result = [_write_node(old, new)], None
    while open_nodes:
        try:
            open_nodes.append(_write_node(*open_nodes[-1].send(result)))
            result = None
        except StopIteration as done:
            open_nodes.pop()
            result = done.value
    return result


def _write_node(old: Any, new: Any) -> Generator[tuple[Any, Any], Any, Any]:
    """Yields each pair of children and is sent its result, so that depth needs no recursion."""
    if old is new:
        if (framework := framework_of(old)) is not None:
            framework.mark_changed(old)
        return old
    rule = encoding.classify(type(old))
    if rule is None or type(old) is not type(new):
        return new
    (olds, _), (children, structure) = _one_level(old), _one_level(new)
    if len(olds) == len(children):
        for index, child in enumerate(olds):
            children[index] = yield child, children[index]
        if all(a is b for a, b in zip(olds, children, strict=True)):
            return old
        new = structure.unflatten(children)
    if isinstance(old, MutableMapping):
        for key, child in new.items():
            old[key] = child
    elif isinstance(old, deque) and old.maxlen != new.maxlen:
        return new
    elif isinstance(old, list | deque):
        old.clear()
        old.extend(new)
    elif isinstance(old, set):
        old.clear()
        old.update(new)
    elif rule.name in ("argparse.Namespace", "types.SimpleNamespace"):
        vars(old).update(vars(new))
    elif rule.name.startswith("flax.nnx.Variable["):
        old.set_raw_value(new.get_raw_value())
    elif dataclasses.is_dataclass(old) or hasattr(old, "__attrs_attrs__"):
        try:
            for field in (*rule.fields, *getattr(new, "__dict__", ())):
                setattr(old, field, getattr(new, field))
        except AttributeError:  # It is frozen.
            return new
    else:
        return new
    return old
