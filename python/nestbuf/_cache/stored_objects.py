"""A result as plain data, where a file would not otherwise give it back as it is.

That goes for ordinary objects, sets, containers that occur twice, and values with `unstored_parts`.
A scalar stands for itself, and all else is one of these lists:

    ["again", number]                            an earlier one, counted in the order of packing
    ["definition", name]                         a class or function that `Known` offers
    ["data", value, unstored parts or None]      what a file holds anyway
    ["set" or "frozenset", members, is_presized] a `Recipe`
    ["array", class, elements, attributes]       an array of a subclass, or a tensor with extras
    ["object", class, setting, items, attributes] the setting is a `maxlen` or a `default_factory`
    ["compiled", maker, arguments, state]        a part of an estimator, such as a decision tree
"""

from __future__ import annotations

import collections
import contextlib
import inspect
import re
import sys
import types
from typing import Any

from .._core import caching
from .._errors import UnsupportedError
from .._frameworks import framework_of
from .._values import encoding
from .objects import (
    HEAP_TYPE,
    SCALARS,
    attributes_of,
    is_definition,
    layout_of,
    public_name,
    reduce,
)
from .origins import find_named, name_of, package_of
from .reach import Reach
from .sets import Recipe, recipe_for
from .unstored import unstored_parts, with_parts, without_parts

# The bases, written in C, whose objects hold nothing but items and attributes.
_BASES: tuple[Any, ...] = (
    *(collections.OrderedDict, collections.defaultdict, dict),
    *(collections.deque, list, tuple, types.SimpleNamespace),
)
# The parts of fitted estimators that are written in C. Their constructors only take data.
_COMPILED = ("sklearn.", "numpy.random.")
_MAKERS = re.compile(r"newObj|__pyx_unpickle_\w+|__(randomstate|generator|bit_generator)_ctor")


class Known:
    """The definitions that a function's files may name."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._defaults: dict[str, Any] = {}

    def name_for(self, thing: Any) -> str:
        name = self._reach.name_for(thing) or public_name(thing) or name_of(thing)
        if self.find(name) is not thing:
            raise UnsupportedError(f"the function does not reach {name.replace(':', '.')}")
        return name

    def find(self, name: str) -> Any:
        """What the function reaches, or a class of a package that it uses. None for all else."""
        if (found := self._reach.definition_named(name)) is not None:
            return found
        if (found := find_named(name)) is None:
            self._reach.import_packages()
            found = find_named(name)
        if not issubclass(type(found), type) and not _MAKERS.fullmatch(name.partition(":")[2]):
            return self._defaults.get(name)  # It may be a proxy, which runs code if it is touched.
        home = name_of(found)
        package = package_of(home.partition(":")[0])
        is_used = package in self._reach.packages and package not in sys.stdlib_module_names
        if isinstance(found, type) and (is_used or home.startswith(_COMPILED)):
            # An estimator may hold a function of its package because that is the default.
            defaults = getattr(inspect.unwrap(found.__init__), "__defaults__", None) or ()  # type: ignore[misc]
            self._defaults.update((name_of(each), each) for each in defaults if callable(each))
            return found
        return found if _is_maker(found) or found in (*_BASES, object) else self._defaults.get(name)


def _is_maker(thing: Any) -> bool:
    """Whether it is a function that a compiled part of an estimator is rebuilt with."""
    name = name_of(thing)
    return name.startswith(_COMPILED) and bool(_MAKERS.fullmatch(name.partition(":")[2]))


def _base_of(cls: type) -> Any:
    """The class that makes its objects. None if they have more than items and attributes."""
    if hasattr(cls, "__del__"):  # Two copies would release one resource twice.
        return None
    base = next((base for base in _BASES if issubclass(cls, base)), object)
    natives = (each for each in cls.__mro__ if not each.__flags__ & HEAP_TYPE)
    if base is object:
        return None if layout_of(cls)[1] else object
    return base if issubclass(base, next(natives)) else None


def _is_compiled_part(cls: Any) -> bool:
    is_there = isinstance(cls, type) and name_of(cls).startswith(_COMPILED)
    return is_there and layout_of(cls)[1] and _base_of(cls) is None


def is_plain(value: Any) -> bool:
    """Whether a file gives it back as it is."""
    if type(value) in SCALARS:
        return True
    try:  # It finds cycles, and members of sets and keys of dicts that have no rule.
        caching.survey(value, "signature", False, encoding.encode, False)
    except (UnsupportedError, RecursionError):
        return False
    seen: set[int] = set()
    for thing in caching.objects_in(value):
        cls, framework = type(thing), framework_of(thing)
        if encoding.is_opaque(cls) or unstored_parts(thing):
            return False
        if cls in (set, frozenset) and list(cls(encoding.in_key_order(thing))) != list(thing):
            return False
        if framework is not None:
            if framework.extras(thing) is not None:
                return False
        elif isinstance(thing, type) or (id(thing) in seen and cls.__hash__ is None):
            return False
        seen.add(id(thing))
    return True


class Packer:
    """Describes one result. Raises `UnsupportedError` with the place of what has no description."""

    def __init__(self, known: Known) -> None:
        self._known = known
        self._numbers: dict[int, tuple[int, Any]] = {}
        self._path: list[str] = []

    def run(self, value: Any) -> Any:
        try:
            return self._pack(value)
        except UnsupportedError as error:
            place = "/".join(self._path) or "the root"
            raise UnsupportedError(f"at {place}: {error.reason}") from error

    def _all(self, items: Any) -> list[Any]:
        packed = []
        for step, item in items:
            self._path.append(str(step))
            packed.append(self._pack(item))
            self._path.pop()
        return packed

    def _named(self, items: dict[Any, Any]) -> list[Any]:
        return [self._all(enumerate(items)), self._all(items.items())]

    def _pack(self, thing: Any) -> Any:
        if type(thing) in SCALARS:
            return thing
        if id(thing) in self._numbers:
            return ["again", self._numbers[id(thing)][0]]
        self._numbers[id(thing)] = len(self._numbers), thing
        cls = type(thing)
        if is_definition(thing):
            with contextlib.suppress(UnsupportedError):
                return ["data", encoding.encode(thing) and thing, None]
            return ["definition", self._known.name_for(thing)]
        if cls in (set, frozenset):
            recipe = recipe_for(thing)
            return [cls.__name__, self._all(enumerate(recipe.members)), recipe.is_presized]
        framework, is_opaque = framework_of(thing), encoding.is_opaque(cls)
        extras = framework and framework.extras(thing)
        if framework and (is_opaque or extras) and (bare := framework.bare(thing)) is not None:
            name = self._known.name_for(cls)
            return ["array", name, bare, self._named(extras or attributes_of(thing))]
        base = _base_of(cls) if is_opaque or encoding.POLICY.is_node(cls) else None
        if base is not None and (is_opaque or cls in _BASES or not is_plain(thing)):
            return ["object", self._known.name_for(cls), *self._parts(thing, base)]
        if not is_opaque:
            parts = unstored_parts(thing)
            return ["data", without_parts(thing, parts), self._pack(parts) if parts else None]
        if not _is_compiled_part(cls):
            raise UnsupportedError(f"no rule for {name_of(cls).replace(':', '.')}")
        make, arguments, state = [*reduce(thing), None][:3]
        return ["compiled", self._known.name_for(make), self._pack(arguments), self._pack(state)]

    def _parts(self, thing: Any, base: Any) -> list[Any]:
        setting = getattr(thing, "maxlen", None) if base is collections.deque else None
        setting = self._pack(thing.default_factory if base is collections.defaultdict else setting)
        if issubclass(base, dict):
            items = self._named(dict(base.items(thing)))
        else:
            items = self._all(enumerate(base.__iter__(thing) if hasattr(base, "__iter__") else ()))
        return [setting, items, self._named(attributes_of(thing))]


class Unpacker:
    """Raises any exception for what no `Packer` made, and `LookupError` for an unknown name."""

    def __init__(self, known: Known) -> None:
        self._known = known
        self._made: dict[int, Any] = {}
        self._count = 0
        self._loaded: set[int] = set()

    def _find(self, name: str) -> Any:
        if (found := self._known.find(name)) is None:
            raise LookupError(f"the function does not reach {name!r:.200}")
        return found

    def _named(self, packed: Any) -> dict[Any, Any]:
        keys, values = ([self.run(each) for each in half] for half in packed)
        return dict(zip(keys, values, strict=True))

    def run(self, packed: Any) -> Any:
        if type(packed) in SCALARS:
            return packed
        if packed[0] == "again":
            return self._made[packed[1]]
        number, self._count = self._count, self._count + 1
        self._made[number] = made = self._make(number, packed)
        return made

    def _make(self, number: int, packed: Any) -> Any:
        match packed:
            case ["definition", name]:
                return self._find(name)
            case ["data", value, parts]:
                if id(value) in self._loaded and framework_of(value):  # Views that were tied.
                    value = value[...]
                self._loaded.add(id(value))
                return value if parts is None else with_parts(value, self.run(parts))
            case ["set" | "frozenset" as kind, members, is_presized]:
                recipe = Recipe(list(map(self.run, members)), is_presized)
                return recipe.make(set if kind == "set" else frozenset)
            case ["array", name, bare, extras] if framework := framework_of(bare):
                return framework.dress(bare, self._find(name), self._named(extras))
            case ["object", name, setting, items, attributes]:
                cls = self._find(name)
                thing, slots = self._fill(number, cls, self.run(setting), items), layout_of(cls)[0]
                for key, value in self._named(attributes).items():
                    if key in slots:
                        slots[key].__set__(thing, value)
                    else:
                        object.__getattribute__(thing, "__dict__")[key] = value
                return thing
            case ["compiled", name, arguments, state]:
                make, given = self._find(name), self.run(arguments)
                called = [*filter(callable, given), *([] if _is_maker(make) else [make])]
                if not all(map(_is_compiled_part, called)):
                    raise LookupError(f"{name!r:.200} makes no part of an estimator")
                thing = make(*given)
                if state is not None:
                    thing.__setstate__(self.run(state))
                return thing
        raise ValueError("no such kind of object")

    def _fill(self, number: int, cls: Any, setting: Any, items: Any) -> Any:
        base = _base_of(cls)
        if base is tuple:
            return tuple.__new__(cls, [self.run(each) for each in items])
        self._made[number] = thing = base.__new__(cls)
        if base is collections.deque:
            base.__init__(thing, (), setting)
        elif base is collections.defaultdict:
            base.__init__(thing, setting)
        if issubclass(base, dict):
            for key, value in self._named(items).items():
                base.__setitem__(thing, key, value)
        elif items:
            base.extend(thing, [self.run(each) for each in items])
        return thing
