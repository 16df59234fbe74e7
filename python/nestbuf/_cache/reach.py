"""All that some functions and classes reach: code, globals, closures, defaults and packages."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import importlib.machinery
import itertools
import os
import pathlib
import re
import sys
import types
from collections.abc import Container, Iterable, Mapping
from typing import Any

from .._core import caching
from .._errors import UnsupportedError
from .bytecode import Import, Summary, Use, is_plain_tally, summarize
from .contents import Contents, contents_of, refusal
from .objects import DESCRIPTORS, INERT, SCALARS, is_definition, is_native_wrapper, public_name
from .origins import PYTHON, module_name, name_of, package_of, stamp_of, version_of

# What Python and common libraries keep in a class or function for themselves.
_BOOKKEEPING = re.compile(
    r"__(dict|weakref|module|qualname|slotnames|firstlineno|static_attributes|abstractmethods"
    r"|signature|pydantic_(core_schema|validator|serializer|parent_namespace|setattr_handlers))__"
    r"|_abc_impl"
)
# What is in a module's or a notebook's namespace without the user having put it there.
_NOT_THE_USERS = re.compile(r"__\w+__|_+|_i+|_i?\d+|_[iod]h|In|Out|exit|quit|get_ipython|open|@.*")
_RUNNING = int, float, str, list, set, collections.deque
_WRAPPERS = staticmethod, classmethod, property, functools.cached_property
_UNCHANGING = (*INERT, *DESCRIPTORS, *_WRAPPERS, enum.Enum, pathlib.PurePath, re.Pattern, range)


def _is_frozen(value: Any) -> bool:
    """Whether its contents stay the same for as long as it is the same object."""
    if type(value) in (tuple, frozenset):
        return all(map(_is_frozen, value))
    if type(value) in SCALARS or isinstance(value, _UNCHANGING) or is_definition(value):
        return True
    return is_native_wrapper(value) and _is_frozen(value.__wrapped__)


@functools.lru_cache(maxsize=1024)
def global_names(sentinel: object) -> list[str]:
    """A package's own code may tell one bare `object()` from another, and only names show that."""
    return sorted(
        f"{module_name(module)}.{name}"
        for module, holder in sys.modules.copy().items()
        if type(holder) is types.ModuleType and version_of(package_of(module)) is not None
        for name, value in vars(holder).copy().items()
        if value is sentinel
    )[:1]


def function_guards(function: Any) -> list[tuple[Any, ...]]:
    """Those of its code and defaults."""
    if not isinstance(function, types.FunctionType):
        return []
    by_name = function.__kwdefaults__
    guard = function, function.__code__, function.__defaults__, by_name
    return [guard, *((by_name, *item) for item in (by_name or {}).items())]


def _short(name: str) -> str:
    """What the code calls a variable."""
    return name.rpartition(".")[2].partition("#")[0]


class Reach:
    """Each thing that is reached has a name of its own and a digest.

    Most can change only by an assignment, which `guards` notice. The others, such as a list in a
    global, are `live`: they are read again for every call. Immutable once it is made.
    """

    def __init__(self, roots: Iterable[Any], home: str | None, ignore: Iterable[str]) -> None:
        """The package `home` is the user's own even if it is installed."""
        self._home, self._ignore = home, set(ignore)
        self._names: dict[Any, str] = {}
        self._taken: collections.Counter[str] = collections.Counter()
        self._pending: list[Any] = []
        self.fixed: dict[str, str] = {"Python": PYTHON}
        self.live: list[tuple[str, str, list[Any]]] = []
        """Each variable's name, what `ignore` would call it, and the definitions that it held."""
        self.values: dict[str, Any] = {}
        self.guards: list[tuple[Any, ...]] = []
        """As `caching.holds` takes them."""
        self.held: set[int] = set()
        """The addresses of the definitions that variables hold."""
        self.packages: set[str] = set()
        self._assigned: set[str] = set()
        self.ignored: set[str] = set()
        self.environment: set[str] = set()
        """As in a `Summary`."""
        self._advanced: set[str] = set()
        self._consulted: set[str] = set()
        self._roots = list(roots)  # They live, so that nothing else takes their addresses.
        for root in self._roots:  # In turn, so that no argument changes what the rest is called.
            done = len(self._pending)
            self._define(root)
            for thing in itertools.islice(self._pending, done, None):
                self.fixed[self.name_for(thing)] = caching.digest(repr(self._describe(thing)))
        if self.ignores("os.environ"):
            self.environment.clear()

    def ignores(self, name: str) -> bool:
        return name in self._ignore

    def is_assigned(self, name: str) -> bool:
        return _short(name) in self._assigned

    def is_running_total(self, name: str) -> bool:
        """Whether the code both adds to the variable, or pops from it, and makes use of it."""
        is_both = _short(name) in self._advanced and _short(name) in self._consulted
        return is_both and type(self.values.get(name)) in _RUNNING

    def name_for(self, definition: Any) -> str:
        """Empty for one that is not reached."""
        return self._names.get(id(definition), "")

    def read(self, name: str, short_name: str) -> Contents:
        try:
            return contents_of(self.values[name])
        except UnsupportedError as error:
            raise refusal(error, name, short_name) from error.__cause__

    def _unique(self, name: str) -> str:
        self._taken[name] += 1
        return name if self._taken[name] == 1 else f"{name}#{self._taken[name]}"

    def _define(self, thing: Any) -> str:
        if id(thing) not in self._names:
            if isinstance(thing, types.ModuleType):
                name = module_name(thing.__name__)
            else:
                name = name_of(type(thing) if type(thing) is object else thing).replace(":", ".")
            self._names[id(thing)] = self._unique(name)
            self._pending.append(thing)
        return self._names[id(thing)]

    def _is_installed(self, module: object) -> bool:
        """If so, its version counts from then on."""
        package = package_of(module)
        version = None if package == self._home else version_of(package)
        if version is not None:
            self.packages.add(package)
        if version not in (None, PYTHON):
            self.fixed[f"the version of {package}"] = str(version)
        return version is not None

    def _is_ignored(self, owner: str, name: str) -> bool:
        found = self._ignore & {name, f"{owner.partition('#')[0]}.{name}"}
        self.ignored |= found
        return bool(found)

    def _variable(self, owner: str, name: str, value: Any, is_frozen: bool = False) -> str:
        """What the code that reads the variable has for it in its own digest."""
        if self._is_ignored(owner, name):
            return name
        if is_definition(value) and name_of(value).replace(":", ".") == f"{owner}.{name}":
            return self._define(value)
        unique = self._unique(f"{owner}.{name}")
        self.values[unique] = value
        contents = self.read(unique, name)
        names = [self._define(each) for each in contents.definitions]
        self.held.update(map(id, contents.definitions))
        if is_frozen or _is_frozen(value):
            self.fixed[unique] = caching.digest(repr((contents.digest, names)))
        else:
            self.live.append((unique, name, contents.definitions))
        return unique

    def _global(self, namespace: dict[str, Any], name: str, attributes: tuple[str, ...]) -> Any:
        """Of the user's modules, only what the attributes lead to is reached."""
        owner = module_name(namespace.get("__name__"))
        if name not in namespace:
            self.guards.append((namespace, name))
            return None
        value = namespace[name]
        self.guards.append((namespace, name, value))
        if isinstance(value, types.ModuleType) and not self._is_ignored(owner, name):
            return self._member(value, attributes)
        if (id(namespace), name) not in self._names:
            self._names[id(namespace), name] = self._variable(owner, name, value)
        return self._names[id(namespace), name]

    def _member(self, module: types.ModuleType, attributes: tuple[str, ...]) -> Any:
        if self._is_installed(module.__name__):
            return module.__name__
        if not attributes or attributes[0] == "__dict__":
            return self._define(module)
        found = self._global(vars(module), attributes[0], attributes[1:])
        return found or self._global(vars(module), "__getattr__", ())

    def _namespace(self, namespace: dict[str, Any]) -> Any:
        """For code that picks its globals by names that it computes."""
        self.guards.append((namespace, None, len(namespace)))
        names = sorted(name for name in namespace.copy() if not _NOT_THE_USERS.fullmatch(name))
        return [(name, self._global(namespace, name, ())) for name in names]

    def _import(self, line: Import, namespace: dict[str, Any], summary: Summary) -> Any:
        if not line.level and self._is_installed(line.module):
            return None
        try:
            module = __import__(line.module, namespace, None, line.names or (), line.level)
        except Exception:  # The function meets the same error, if it gets that far.
            self.guards.append((sys.modules, line.module))
            return None
        self.guards.append((sys.modules, module.__name__, sys.modules.get(module.__name__)))
        # One that is imported as a global may be used by any other function.
        uses = [use.attributes for use in summary.uses if use.name == line.name] or [()]
        return [self._member(module, line.attributes + attributes) for attributes in uses]

    def _attributes(self, thing: Any, skipped: Container[str] = ()) -> Any:
        owner, attributes = self.name_for(thing), dict(vars(thing))
        holder = thing if isinstance(thing, type) else vars(thing)
        self.guards.append((holder, None, len(attributes)))
        found = []
        for name, value in sorted(attributes.items()):
            self.guards.append((holder, name, value))
            if name not in skipped and not _BOOKKEEPING.fullmatch(name):
                # Such as `__dataclass_fields__`, which only repeats what the class says.
                is_notes = name.startswith("__") and name.endswith("__") and not callable(value)
                with (
                    contextlib.suppress(UnsupportedError) if is_notes else contextlib.nullcontext()
                ):
                    found.append((name, self._variable(owner, name, value, is_notes)))
        return found

    def _function(self, function: types.FunctionType) -> Any:
        owner, code, namespace = self.name_for(function), function.__code__, function.__globals__
        summary, found = summarize(code), []
        self.guards += function_guards(function)
        positional = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
        for name, value in {**defaults, **(function.__kwdefaults__ or {})}.items():
            found.append((name, self._variable(owner, name, value)))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            found.append((name, self._cell(owner, name, cell, summary)))
        self._assigned |= summary.assigned
        if self._is_installed(namespace.get("__name__")):  # Such as the wrapper of a decorator.
            return summary.digest, found, self._attributes(function)
        self._advanced |= summary.advanced
        self._consulted |= summary.consulted
        self.environment |= summary.environment
        for use in summary.uses:
            if use.is_global and use.name != "getenv" and namespace.get(use.name) is os.getenv:
                self.environment.add("")
            if use.is_global and not self._only_adds(
                use, namespace.get(use.name), namespace, use.name
            ):
                found.append((use.name, self._global(namespace, use.name, use.attributes)))
                if use.name in ("globals", "eval", "exec") and use.name not in namespace:
                    found.append((use.name, self._namespace(namespace)))
        imports = [self._import(line, namespace, summary) for line in summary.imports]
        return summary.digest, found, imports, self._attributes(function)

    def _only_adds(self, use: Use, value: Any, holder: Any, name: str | None) -> bool:
        """If so, the variable's value cannot change a result by way of this use."""
        if not use.is_tally or not is_plain_tally(value, use.attributes):
            return False
        if type(value) not in SCALARS:
            self.guards.append((holder, name, value))
        return True

    def _cell(self, owner: str, name: str, cell: types.CellType, summary: Summary) -> Any:
        uses = [use for use in summary.uses if use.name == name and not use.is_global]
        try:
            value = cell.cell_contents
        except ValueError:  # The variable has no value yet.
            self.guards.append((cell, None))
            return None
        if name != "__class__" and all(self._only_adds(use, value, cell, None) for use in uses):
            return None
        self.guards.append((cell, None, value))
        if isinstance(value, types.ModuleType):
            return [self._member(value, use.attributes) for use in uses]
        return self._variable(owner, name, value)

    def _class(self, cls: type) -> Any:
        self.guards.append((cls, ..., cls.__bases__))
        bases = [self._define(base) for base in (type(cls), *cls.__bases__)]
        if not issubclass(cls, enum.Enum):
            return bases, self._attributes(cls)
        members: Mapping[str, Any] = cls.__members__
        values = [self._variable(self.name_for(cls), name, vars(members[name])) for name in members]
        tables = [name for name in vars(cls) if re.fullmatch(r"_(?!missing_)[a-z]\w*_", name)]
        return bases, values, self._attributes(cls, {*members, *tables})

    def _cached(self, cached: Any) -> Any:
        options, ignored = cached._nestbuf_counted()
        self._ignore |= ignored
        counted = self._variable(self.name_for(cached), "options", options)
        return counted, self._attributes(cached, ("__annotations__",))

    def _describe(self, thing: Any) -> Any:
        if type(thing) is object:
            return global_names(thing)
        if isinstance(thing, caching.Front):
            return self._cached(thing)
        if isinstance(thing, types.ModuleType):
            return self._is_installed(thing.__name__) or self._namespace(vars(thing))
        module = getattr(thing, "__module__", None)
        file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
        is_compiled = file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES))
        if isinstance(thing, type):
            # A package's function may make a class for the user, as `make_dataclass` does.
            is_native = not thing.__flags__ & _HEAP_TYPE or thing.__flags__ & _IMMUTABLE_TYPE
            if self._is_installed(module) and (is_native or _is_offered(thing)):
                return None
            return stamp_of(file) if is_compiled else self._class(thing)
        name = public_name(thing)
        if name is not None and self._is_installed(name.partition(":")[0]):
            return name
        if isinstance(thing, types.FunctionType):
            return self._function(thing)
        owner = getattr(thing, "__self__", None)
        if isinstance(owner, type):
            return self._define(owner)
        return self._is_installed(module) or stamp_of(file)


_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def _is_offered(cls: type) -> bool:
    """Whether an installed package's class is part of it, and was not made at a user's request."""
    return (
        module_name(cls.__module__) not in ("types", "abc") and ("<locals>" not in cls.__qualname__)
    ) or getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
