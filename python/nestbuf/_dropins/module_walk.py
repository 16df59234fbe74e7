"""Finds leaves in a graph of objects, in the order in which tf.Module finds its variables."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from types import MemberDescriptorType
from typing import Any

from .. import _core
from .._core import Policy, Rule, dropins
from .._errors import LimitError, UsageError
from .._limits import Limits
from .._trees import registry
from . import policies
from .errors import size_fault

Path = tuple[Any, ...]
IsModule = type | tuple[type, ...] | Callable[[Any], object]

_LONG_SEARCH = 1 << 15


def _make_policy(name: str, classify: policies.Classify) -> Policy:
    def classify_attribute(cls: type) -> Rule | None:
        registered = registry.registry.get(cls)
        if registered is not None and registered.kind != "composite":
            return registered
        return None if issubclass(cls, range | bytearray | memoryview | array) else classify(cls)

    return _core.make_policy(
        f"{__name__}:{name}", policies.with_proxies(classify_attribute), registry.sort_keys
    )


ATTRIBUTES = _make_policy("ATTRIBUTES", policies.classify_nest)
EXPANDED = _make_policy("EXPANDED", policies.classify_expanded)


def _attributes(module: Any) -> dict[str, Any]:
    """What the object stores, in its `__dict__` or its slots. No property runs."""
    slots = [
        name
        for cls in type(module).__mro__
        if "__slots__" in vars(cls)
        for name, member in vars(cls).items()
        if isinstance(member, MemberDescriptorType) and hasattr(module, name)
    ]
    return {**getattr(module, "__dict__", {}), **{name: getattr(module, name) for name in slots}}


@dataclass
class _Search:
    predicate: Callable[[Any], object] | None
    is_module: IsModule
    ignore: Collection[str]
    recursive: bool
    attribute_key: Callable[[str], Any] | None
    expand_composites: bool
    seen: dict[int, Any] | None
    """The objects met so far, by id. None if an object is to be listed under each of its paths."""
    root: Any = None
    visits: int = 0

    def _counts_as_module(self, value: Any) -> bool:
        if isinstance(self.is_module, type | tuple):
            return isinstance(value, self.is_module)
        return bool(self.is_module(value))

    def _is_new(self, value: Any) -> bool:
        if self.seen is None:
            self._count_visit()
            return True
        is_new = id(value) not in self.seen
        self.seen[id(value)] = value
        return is_new

    def _count_visit(self) -> None:
        """Raises `LimitError` in time, as shared objects can have more paths than memory holds."""
        self.visits += 1
        if self.visits == _LONG_SEARCH and (fault := size_fault(registry.PLAIN, self._as_lists())):
            raise fault
        if self.visits > Limits.max_leaves:
            raise LimitError(f"too many paths: the limit max_leaves is {Limits.max_leaves}")

    def _as_lists(self) -> list[Any]:
        """The graph as nested lists, to measure its size. Sharing is kept and cycles are cut."""
        whole: list[Any] = []
        lists: dict[int, tuple[Any, list[Any]]] = {}
        above = {id(self.root): (whole, iter(self._named(self.root)))}
        while above:
            parent, children = next(reversed(above.values()))
            for _, value in children:
                if id(value) in above:
                    continue
                if id(value) in lists:
                    parent.append(lists[id(value)][1])
                    continue
                if self._counts_as_module(value):
                    items = self._named(value) if self.recursive else None
                else:
                    items = dropins.items(self._policy, value)
                parent.append(None if items is None else [])
                if items is not None:
                    lists[id(value)] = value, parent[-1]
                    above[id(value)] = parent[-1], iter(items)
                    break
            else:
                above.popitem()
        return whole

    @property
    def _policy(self) -> Policy:
        return EXPANDED if self.expand_composites else ATTRIBUTES

    def _named(self, module: Any) -> list[tuple[Any, Any]]:
        attributes = _attributes(module)
        tracking = getattr(type(module), "_TF_MODULE_IGNORED_PROPERTIES", ())
        names = [name for name in attributes if name not in self.ignore and name not in tracking]
        names.sort(key=self.attribute_key)
        return [(name, attributes[name]) for name in names]

    def _own_leaves(self, module: Any, prefix: Path) -> list[tuple[Path, Any, bool]]:
        """(path, leaf, whether it is a module) for all that the module holds directly."""
        policy = self._policy
        leaves = []
        # The open containers by id, innermost last. One that holds itself is not entered again.
        above: dict[int, tuple[Any, Path, Iterator[tuple[Any, Any]]]] = {
            0: (module, prefix, iter(self._named(module)))
        }
        while above:
            _, parent, children = next(reversed(above.values()))
            for key, value in children:
                if id(value) in above or not self._is_new(value):
                    continue
                path = (*parent, key) if self.seen is None else ()
                is_module = self._counts_as_module(value)
                if is_module or (items := dropins.items(policy, value)) is None:
                    leaves.append((path, value, is_module))
                else:
                    above[id(value)] = value, path, iter(items)
                    break
            else:
                above.popitem()
        return leaves

    def run(self, root: Any) -> list[tuple[Path, Any]]:
        if isinstance(self.ignore, str):
            raise UsageError("ignore takes a collection of names, not one string")
        self.root = root
        self._is_new(root)
        found: list[tuple[Path, Any]] = []
        # The open modules by id, innermost last, with the submodules that each has left.
        above: dict[int, tuple[Any, Iterator[tuple[Path, Any]]]] = {0: (None, iter([((), root)]))}
        while above:
            _, waiting = next(reversed(above.values()))
            for prefix, module in waiting:
                leaves = self._own_leaves(module, prefix)
                for path, leaf, _ in leaves:
                    if self.predicate is None or self.predicate(leaf):
                        found.append((path, leaf))
                if self.recursive and id(module) not in above:
                    submodules = [(path, leaf) for path, leaf, is_module in leaves if is_module]
                    above[id(module)] = module, iter(submodules)
                    break
            else:
                above.popitem()
        return found


def module_leaves(
    module: Any,
    predicate: Callable[[Any], object] | None = None,
    *,
    is_module: IsModule,
    ignore: Collection[str] = (),
    recursive: bool = True,
    attribute_key: Callable[[str], Any] | None = None,
    expand_composites: bool = False,
) -> list[Any]:
    """The leaves that match `predicate` in `module` and its submodules, once each.

    `is_module` is a class, a tuple of classes or a predicate. A submodule is a leaf as well. Each
    module gives its own leaves, by attribute name or `attribute_key(name)`, before those of its
    submodules. Attributes named in `ignore` are skipped in every module.
    """
    search = _Search(predicate, is_module, ignore, recursive, attribute_key, expand_composites, {})
    return [leaf for _, leaf in search.run(module)]


def module_leaves_with_path(
    module: Any,
    predicate: Callable[[Any], object] | None = None,
    *,
    is_module: IsModule,
    ignore: Collection[str] = (),
    recursive: bool = True,
    attribute_key: Callable[[str], Any] | None = None,
    expand_composites: bool = False,
) -> list[tuple[Path, Any]]:
    """As `module_leaves`, but `(path, leaf)` for each path to a leaf.

    A path that comes back to a module gives that module's own leaves, and goes no further.
    """
    return _Search(
        predicate, is_module, ignore, recursive, attribute_key, expand_composites, None
    ).run(module)
