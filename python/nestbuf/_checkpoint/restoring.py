"""Restoring saved state into a template. The rules for what matches are the C++ library's."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import functools
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from .. import _core
from .._errors import StructureError, UnsupportedError
from .._frameworks import framework_of
from .._values import encoding, live
from . import containers, live_objects
from .in_place import Refusal, WriteBack
from .live_objects import LiveObjects
from .loader import Loader
from .outline import Outline
from .reader import KeyPath
from .signals import handlers_postponed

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
    """What `restore` returns."""

    state: Any
    report: RestoreReport


class _Hooks:
    """What the extension asks of Python in one restore, in the order that it asks."""

    adopts = staticmethod(containers.adopts)
    fill = staticmethod(containers.fill)
    cast_error = StructureError

    def __init__(
        self,
        like: Any,
        loader: Loader,
        objects: LiveObjects,
        in_place: bool,
        dry_run: bool,
        renamed: bool,
        ready: Callable[[], None] | None,
    ) -> None:
        self._ready = ready
        self._objects = objects
        self.loader = loader
        self.adopt = functools.partial(containers.adopt, renamed=renamed)
        self.state = like
        self.writing = contextlib.ExitStack()
        """Holds signals back from the first write on. The caller closes it."""
        self._write_back = WriteBack(like) if in_place else None
        self._dry_run = dry_run
        self._new: Any = None

    @staticmethod
    def identity(leaf: Any) -> Hashable:
        """Equal for a template's arrays that are tied."""
        framework = framework_of(leaf)
        if framework is None or framework.memory is None:
            return id(leaf)
        return framework.describe(leaf).identity

    def is_direct(self, leaf: Any) -> bool:
        """Whether the core may write to the memory that it sees of a template's array."""
        framework = framework_of(leaf)
        is_kept = id(leaf) not in self._objects.replaced
        return framework is not None and is_kept and framework.is_direct(leaf)

    def overwrites(self, leaf: Any) -> bool | str:
        """Whether its framework is to overwrite any other leaf, or why it should but cannot."""
        framework = framework_of(leaf)
        if framework is None or not framework.is_mutable or id(leaf) in self._objects.replaced:
            return False
        return framework.why_unwritable(leaf) or True

    def prepare(self, build: Callable[[], Any]) -> bool | Refusal:
        """The last that may fail. Returns whether there is anything to write."""
        if self._write_back is None:
            self.state = build()
            return False
        self._new = self._objects.built_by(build)
        refusal = self._write_back.check(self._new) or self._objects.check()
        if refusal is not None or self._dry_run:
            return refusal or False
        if self._ready is not None:
            self._ready()
        self.writing.enter_context(handlers_postponed(ctrl_c=True))
        return self._objects.try_out(self.writing) or True

    def commit(self, build: Callable[[], Any], overwritten: list[Any]) -> None:
        assert self._write_back is not None
        for array in overwritten:
            if (framework := framework_of(array)) is not None:
                framework.mark_changed(array)
        self._write_back.apply(build() if self._write_back.runs_users_code else self._new)
        self._objects.load()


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
    progress: Callable[[int, int], object] | None = None,
    ready: Callable[[], None] | None = None,
) -> Restored:
    """In place, `ready` is called once all is read and checked. It may raise to change nothing."""
    moves = [(a, b) for a, b in (renames.items() if isinstance(renames, Mapping) else renames)]
    options = {
        "in_place": bool(in_place),
        "renames": moves,
        "allow_missing": allow_missing,
        "allow_unexpected": allow_unexpected,
        "allow_mismatched": allow_mismatched,
        "cast": cast,
        # In place, `prepare` has checks of its own to make, and it ends the dry run.
        "dry_run": dry_run and not in_place,
        "verify_first": verify_first,
        "progress": progress,
    }

    faults = ("missing", "unexpected", "mismatched")
    allows = frozenset(each for each in faults if options[f"allow_{each}"])
    objects = LiveObjects(like, loader, allows)
    context = contextvars.copy_context()

    def attempt() -> tuple[Any, RestoreReport, str | None]:
        hooks = _Hooks(like, loader, objects, in_place, dry_run, bool(moves), ready)
        with hooks.writing:
            fields, fault = _core.checkpoint.restore(part, like, hooks, options)
        return hooks.state, RestoreReport(*fields), fault

    try:
        state, report, fault = attempt()
        found = []
    except UnsupportedError:  # Live objects are looked for only now, to spare other templates.
        if not (found := live_objects.find(like)):
            raise
    if found:
        if not in_place:
            live_objects.refuse(found)
        objects.fit(found, Outline(part, moves, live_objects.sketch(like) if moves else None))
        loader.classes.add_template(objects.states_before())
        context.run(live.rule_in_template.set, objects.rule_for)
        state, report, fault = context.run(attempt)
    if any(reason.startswith("saved TensorSpec") for _, reason in report.mismatched):
        # The core gives a saved spec only to a spec, which a tensor on meta may also stand for.
        context.run(encoding.meta_as_spec.set, True)
        state, report, fault = context.run(attempt)
    if fault is not None and not dry_run:
        fault = "\n".join([fault.rstrip("\n"), *objects.hints()]) if objects.hints() else fault
        error = RestoreError(f"{part.file}: {fault}" if part.file else fault)
        error.reason, error.file, error.report = fault, part.file or None, report
        raise error
    if not dry_run and not report.restored and (report.missing or report.mismatched):
        warnings.warn(f"nothing was restored: {report!s:.500}", stacklevel=3)
    return Restored(state, report)
