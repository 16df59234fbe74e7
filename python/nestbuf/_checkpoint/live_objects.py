"""Restores the live objects of a template, each through its `Holder`.

To the core, such an object is a composite around the template of its state. So that is matched,
checked and written with all the rest, and what the core builds of it is then handed to the object.
"""

from __future__ import annotations

import contextlib
import copy
import functools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from .. import _core
from .._core import Rule
from .._errors import Error, UnsupportedError, UsageError
from .._frameworks import framework_of
from .._frameworks.holders import Holder, Path, Stage, Weights
from .._values import encoding
from .._values.live import GlobalRandomState
from .in_place import Refusal
from .loader import Loader
from .outline import Outline


def find(tree: Any) -> list[tuple[Path, Any]]:
    """The live objects and their paths."""
    leaves, structure = encoding.TEMPLATE.flatten(tree)
    live = set(filter(encoding.holder_of, set(map(type, leaves))))
    pairs = zip(structure.paths(), leaves, strict=True)
    return [(path, leaf) for path, leaf in pairs if type(leaf) in live]


def refuse(found: list[tuple[Path, Any]]) -> None:
    """For a template that is not restored in place."""
    for path, live in found:
        raise UsageError(
            f"a {type(live).__name__} can only be restored in place, since it takes its state "
            "through its own methods: pass in_place=True to nestbuf.restore or a manager's restore"
        ).at(path)


def _is_state_dict(node: Any) -> bool:
    return isinstance(node, OrderedDict) and "_metadata" in vars(node)


def sketch(tree: Any) -> Any:
    """Plain dicts with the keys of a template and of its modules' states, which renames go by."""
    leaves, structure = encoding.TEMPLATE.flatten(tree)
    top: dict[Any, Any] = {}
    for path, leaf in zip(structure.paths(), leaves, strict=True):
        node = top
        for key in (None, *path):
            node = node.setdefault(key, {})
        if (holder := encoding.holder_of(type(leaf))) and holder.stage is Stage.WEIGHTS:
            node.update(dict.fromkeys(holder(leaf).state()))
    return top[None]


class _Place:
    """A `holders.Saved`."""

    def __init__(self, objects: LiveObjects, outline: Outline, path: Path) -> None:
        self._objects, self._outline, self.path = objects, outline, path
        self._found = outline.entries.get(path)
        self.allows = objects.allows
        self.dtype, self.dims = self._found if type(self._found) is tuple else (None, None)

    def names(self) -> list[Any]:
        return self._found if type(self._found) is list else []

    def __getitem__(self, key: Hashable) -> _Place:
        return _Place(self._objects, self._outline, (*self.path, key))

    def origin(self) -> tuple[_Place, Hashable] | None:
        if not self.path or (found := self._outline.origin(self.path)) is None or not found[1]:
            return None
        outline, path = found
        return _Place(self._objects, outline, path[:-1]), path[-1]

    def is_plain(self) -> bool:
        return not self._outline.part.at(self.path).type_name

    def scalars(self) -> list[Any] | None:
        names = self.names()
        if not names:
            return None if type(self._found) is not list else []
        entries = self._outline.entries
        is_flat = all(entries.get((*self.path, nth), ()) is None for nth in range(len(names)))
        if not is_flat or (origin := self[0].origin()) is None or origin[0].names() != names:
            return None
        items = self._outline.part.at(origin[0].path).load(self._objects.loader, False)
        return [items[nth] for nth in range(len(names))]

    def weights(self) -> list[Weights]:
        return self._objects.weights

    def anew(self, array: Any) -> Any:
        self._objects.replaced[id(array)] = array
        return array

    def anything(self, own: Any) -> Any:
        if self.path in self._outline.entries and encoding.holder_of(type(own)):
            self._objects.add(self.path, own)
            return own
        if (framework := framework_of(own)) is not None:
            if framework.is_mutable:  # `load_state_dict` may clear it before it reads its argument.
                return None
            with contextlib.suppress(UnsupportedError):
                info = framework.describe(own)
                if (info.dtype, info.dims) == self._found and info.has_storage:
                    return own  # For its sharding.
            return None
        names = self.names()
        if isinstance(own, dict) and type(self._found) is list:
            items = {name: self[name].anything(dict.get(own, name)) for name in names}
            if all(item is None for item in items.values()):
                return defaultdict(own.default_factory) if type(own) is defaultdict else None
            template = copy.copy(own)
            template.clear()
            template.update(items)
            return template
        if (type(own) is list or type(own) is tuple) and names == list(range(len(names))):
            padded = [*own, *[None] * len(names)]
            parts = [self[index].anything(padded[index]) for index in names]
            return None if all(part is None for part in parts) else type(own)(parts)
        return None


class _Entry:
    """One live object."""

    def __init__(self, path: Path, holder: Holder) -> None:
        self.path, self.holder = path, holder
        self.template: Any = None
        self.states: list[Any] = []
        """What was built for it, at each of its paths."""
        self.is_loaded = False

    def join(self, cls: type, static: None, state: Any) -> Any:
        self.states.append(state)
        return self.holder.live

    def copy(self, state: Any) -> Any:
        """Of all that loading may change. An array that is handed back as it is does not change."""
        kept = set(map(id, encoding.POLICY.leaves(self.template)))
        leaves, structure = encoding.POLICY.flatten(state)
        for index, leaf in enumerate(leaves):
            if id(leaf) not in kept and (framework := framework_of(leaf)) is not None:
                leaves[index] = framework.copy(leaf)
        return structure.unflatten(leaves)


class LiveObjects:
    """First `fit` and `check`, then `try_out`, and once the arrays are written, `load`."""

    def __init__(self, like: Any, loader: Loader, allows: frozenset[str]) -> None:
        self._like, self.loader, self.allows = like, loader, allows
        self.replaced: dict[int, Any] = {}
        """By id, the arrays of the templates that are not to be written to."""
        self._entries: dict[int, _Entry] = {}
        self._models: list[tuple[Path, Holder]] = []
        self._waiting: list[tuple[Path, Any]] | None = []
        """The optimizers, until all models are known. One may lie in another object's state."""
        self._undo = contextlib.ExitStack()

    def fit(self, found: list[tuple[Path, Any]], outline: Outline) -> None:
        """Gets the template of each object."""
        self._outline = outline
        for path, live in found:
            self.add(path, live)
        waiting, self._waiting = self._waiting, None
        for path, live in waiting or ():
            self.add(path, live)

    def add(self, path: Path, live: Any) -> None:
        if id(live) in self._entries:
            return
        cls: Any = encoding.holder_of(type(live))
        if cls.stage is Stage.OPTIMIZERS and self._waiting is not None:
            self._waiting.append((path, live))
            return
        entry = _Entry(path, cls(live))
        if cls.stage is Stage.WEIGHTS:
            self._models.append((path, entry.holder))
        if path in self._outline.entries:
            entry.template = entry.holder.template(_Place(self, self._outline, path))
            # After those within it, so that they are loaded first.
            self._entries[id(live)] = entry

    @functools.cached_property
    def weights(self) -> list[Weights]:
        """Of the live models, and of the state dicts that the template has in place of one."""
        leaves, structure = encoding.TEMPLATE.flatten(self._like, _is_state_dict)
        models = [(path, holder.weights()) for path, holder in self._models]
        models += [x for x in zip(structure.paths(), leaves, strict=True) if _is_state_dict(x[1])]
        return [Weights(each, _Place(self, self._outline, path)) for path, each in models if each]

    def rule_for(self, live: Any) -> Rule:
        entry = self._entries.get(id(live))
        if entry is None:  # The core reports it as missing.
            return Rule("composite", "live", split=lambda _: (None, None), join=lambda *_: live)
        return Rule("composite", "live", split=lambda _: (entry.template, None), join=entry.join)

    def states_before(self) -> list[Any]:
        return [entry.holder.before for entry in self._entries.values()]

    def hints(self) -> list[str]:
        return [entry.holder.hint for entry in self._entries.values() if entry.holder.hint]

    def built_by(self, build: Callable[[], Any]) -> Any:
        for entry in self._entries.values():
            entry.states.clear()
        return build()

    def _in_order(self) -> list[_Entry]:
        return sorted(self._entries.values(), key=lambda entry: entry.holder.stage)

    def check(self) -> Refusal | None:
        for entry in self._entries.values():
            first, *others = entry.states
            if not all(_core.hashing.equal(first, other, False, "content") for other in others):
                reason = "the template has this object twice, but the saved values for it differ"
                return Refusal(entry.path, reason)
            for path, reason in entry.holder.misfits(first):
                return Refusal((*entry.path, *path), reason)
        return None

    def try_out(self, writing: contextlib.ExitStack) -> Refusal | None:
        """Loads the objects that are tried first. Unless `load` follows, `writing` undoes that."""
        if not self._entries:
            return None
        writing.enter_context(self._undo)
        generators = GlobalRandomState()
        self._undo.callback(generators.load_state_dict, generators.state_dict())
        for entry in self._in_order():
            if not entry.holder.is_tried_first:
                continue
            self._undo.callback(_quietly, entry.holder.undoer(entry.copy))
            # A module has yet to see its new weights, and a generator may yet be drawn from.
            entry.is_loaded = entry.holder.stage not in (Stage.WEIGHTS, Stage.GENERATORS)
            state = entry.states[0] if entry.is_loaded else entry.copy(entry.states[0])
            try:
                entry.holder.try_load(state)
            except Exception as error:
                name = type(entry.holder.live).__name__
                why = " ".join(f"{type(error).__name__}: {error}".split())
                return Refusal(entry.path, f"the {name} refused the saved state with {why:.1000}")
        return None

    def load(self) -> None:
        """The arrays are written by now, so an object that fails does not hold up the others."""
        self._undo.pop_all()
        failures: list[tuple[_Entry, Exception]] = []
        for entry in self._in_order():
            if entry.is_loaded:
                continue
            try:
                entry.holder.load(entry.states[0])
            except Exception as error:
                failures.append((entry, error))
        if failures:
            (first, cause), *others = failures
            also = "".join(f" and {_core.describe_path(entry.path)}" for entry, _ in others)
            raise Error(
                f"the {type(first.holder.live).__name__} failed to load its state. Everything but "
                f"this object{also} is restored. The cause is {type(cause).__name__}: {cause}"
            ).at(first.path) from cause


def _quietly(undo: Callable[[], None]) -> None:
    """An object that cannot take its own state back must not hide the error that led to this."""
    with contextlib.suppress(Exception):
        undo()
