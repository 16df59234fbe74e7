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
from collections.abc import Callable, Container, Iterable, Mapping
from importlib import import_module
from typing import Any

from .._annotations import annotations_of, is_class, lazy_annotations_of
from .._core import caching
from .._errors import UnsupportedError
from .arguments import omitted_by
from .bytecode import Import, Summary, Use, is_plain_tally, summarize
from .contents import Contents, Omitted, contents_of, refusal
from .flow import ANY, COLLECTING, SUMMARIES, UNSURE, Facts, Role
from .modes import reads_paths
from .objects import (
    DESCRIPTORS,
    HEAP_TYPE,
    IMMUTABLE_TYPE,
    INERT,
    SCALARS,
    is_definition,
    is_native_wrapper,
    public_name,
)
from .origins import PYTHON, module_name, name_of, package_of, stamp_of, version_of

# What Python and common libraries keep in a class or function for themselves.
_BOOKKEEPING = re.compile(
    r"__(dict|weakref|module|qualname|slotnames|firstlineno|static_attributes|abstractmethods"
    r"|signature|pydantic_(core_schema|validator|serializer|parent_namespace|setattr_handlers))__"
    r"|_abc_impl|__annotations_cache__"
)
# What is in a module's or a notebook's namespace without the user having put it there.
_NOT_THE_USERS = re.compile(r"__\w+__|_+|_i+|_i?\d+|_[iod]h|In|Out|exit|quit|get_ipython|open|@.*")
# The variables of installed packages that are ways to the outside, or that count by other means.
_PORTS = "stdin", "stdout", "stderr", "environ", "environb", "modules"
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


def short_name(name: str) -> str:
    """What the code calls a variable."""
    return name.rpartition(".")[2].partition("#")[0]


def _is_users(thing: Any) -> bool:
    """Whether it is a function of the user's, whichever package holds it."""
    is_function = isinstance(thing, types.FunctionType)
    return is_function and version_of(package_of(thing.__globals__.get("__name__"))) is None


def _follow(holder: Any, attributes: tuple[str, ...]) -> Any:
    """What the attributes lead to, or the object whose method they name. None if it is absent."""
    try:
        value = getattr(holder, attributes[0])
        for name in attributes[1:]:
            if callable(inner := getattr(value, name)):
                break
            value = inner
    except Exception:  # The function meets the same error, if it gets that far.
        return None
    return value


class Reach:
    """Each thing that is reached has a name of its own and a digest.

    Most can change only by an assignment, which `guards` notice. The others, such as a list in a
    global, are `live`: they are read again for every call. Immutable once it is made.
    """

    def __init__(self, roots: Iterable[Any], home: str | None, ignore: Iterable[str]) -> None:
        """The package `home` is the user's own even if it is installed."""
        self._home, self._ignore = home, set(ignore)
        self._omitted = omitted_by(self._ignore)
        self._names: dict[Any, str] = {}
        self._taken: collections.Counter[str] = collections.Counter()
        self._pending: list[Any] = []
        self.fixed: dict[str, str] = {"Python": PYTHON}
        self.live: list[tuple[str, str, list[Any]]] = []
        """Each variable's name, what `ignore` would call it, and the definitions that it held."""
        self.values: dict[str, Any] = {}
        self._readers: dict[str, Callable[[], Any]] = {}  # Of values that are computed each time.
        self.guards: list[tuple[Any, ...]] = []
        """As `caching.holds` takes them."""
        self.held: set[int] = set()
        """The addresses of the definitions that variables hold."""
        self.paths: dict[str, list[Any]] = {}
        """The path objects in the variables that are not live."""
        self.packages: set[str] = set()
        self.ignored: set[str] = set()
        self.environment: set[str] = set()
        """As in a `Summary`."""
        self.computes_modules = False
        """Whether it gets a module by a name that it computes, and so reaches unknown code."""
        self.facts: Facts = set()
        self._returned: list[tuple[Any, Facts]] = []
        self._frozen: dict[str, Contents] = {}
        self._imports: list[Import] = []  # Of installed packages that are not imported yet.
        self._offered: list[Any] = []  # What the code names in installed packages.
        self._roots = list(roots)  # They live, so that nothing else takes their addresses.
        for root in self._roots:  # In turn, so that no argument changes what the rest is called.
            done = len(self._pending)
            self._define(root)
            self._describe_from(done)
        if (Role.NAMED, "__subclasses__") in self.facts:
            self._add_subclasses()
        self._add_returned()
        for name, contents in self._frozen.items():
            if orders := self.orders_in(contents, short_name(name)):
                self.fixed[name] += caching.digest(repr(orders))
        if self.ignores("os.environ"):
            self.environment.clear()
        names = [name for role, name in self.facts if role is Role.NAMED]
        names += [short_name(self.name_for(each)) for each in self._pending if public_name(each)]
        self.reads_paths = self.facts >= UNSURE or reads_paths(self.packages, names)
        self.uses_directory = self.reads_paths and not self.ignores("os.getcwd")
        self._known = {public_name(x) or name_of(x): x for x in self._offered}
        self._known.update((self.name_for(each), each) for each in self._pending)

    def _describe_from(self, done: int) -> None:
        for thing in itertools.islice(self._pending, done, None):
            self.fixed[self.name_for(thing)] = caching.digest(repr(self._describe(thing)))

    def _add_subclasses(self) -> None:
        """Of the classes that the code has in hand, and not of a package's that are only bases."""
        given = set(map(id, self._roots))
        for cls in self._pending:
            if not isinstance(cls, type) or cls.__module__ == "builtins":
                continue
            if id(cls) in self.held or id(cls) in given or not self._is_installed(cls.__module__):
                done, read = len(self._pending), functools.partial(type.__subclasses__, cls)
                self._variable(self.name_for(cls), "__subclasses__", None, read=read)
                self._describe_from(done)

    def _add_returned(self) -> None:
        """What a function returns is used, unless every call of it throws the result away."""
        anywhere = self.facts.union(*(facts for _, facts in self._returned))
        for function, facts in self._returned:
            name = function.__name__
            is_dropped = (Role.DROPPED, name) in anywhere and (Role.USED, name) not in anywhere
            if not is_dropped or function in self._roots:
                self.facts |= facts

    def orders_in(self, contents: Contents, name: str) -> list[str]:
        """Those of its sets that the code could see, if it is the variable of this name."""
        return [order for holder, order in contents.orders if self._shows_order(holder or name)]

    def _shows_order(self, name: str) -> bool:
        if name == ANY or (Role.ORDERED, name) in self.facts:
            return True
        # Libraries keep notes in a class, such as `__required_keys__`, that only they read.
        return (Role.ORDERED, ANY) in self.facts and not name.startswith("__")

    def definition_named(self, name: str) -> Any:
        return self._known.get(name)

    def import_packages(self) -> None:
        """Runs those of the code's import statements that have not run in this process."""
        for line in self._imports:
            with contextlib.suppress(Exception):
                __import__(line.module, None, None, line.names or ())

    def ignores(self, name: str) -> bool:
        return name in self._ignore

    def is_assigned(self, name: str) -> bool:
        return (Role.ASSIGNED, short_name(name)) in self.facts

    def name_for(self, definition: Any) -> str:
        """Empty for one that is not reached."""
        return self._names.get(id(definition), "")

    def value_of(self, name: str) -> Any:
        return self._readers[name]() if name in self._readers else self.values[name]

    def omitted_in(self, name: str) -> Omitted:
        """The parts of a variable that `ignore` names, as in "MODEL.table"."""
        return self._omitted.get(short_name(name)) or {}

    def read(self, name: str, short: str) -> Contents:
        try:
            return contents_of(self.value_of(name), omitted=self.omitted_in(name))
        except UnsupportedError as error:
            raise refusal(error, name, short) from error.__cause__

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

    def _variable(
        self, owner: str, name: str, value: Any, is_frozen: bool = False, read: Any = None
    ) -> str:
        """What the code that reads the variable has for it in its own digest. With `read`, that
        gives its value for each call.
        """
        if self._is_ignored(owner, name):
            return name
        if is_definition(value) and name_of(value).replace(":", ".") == f"{owner}.{name}":
            return self._define(value)
        unique = self._unique(f"{owner}.{name}")
        self.values[unique] = value if read is None else read
        self._readers.update({} if read is None else {unique: read})
        contents = self.read(unique, name)
        names = [self._define(each) for each in contents.definitions]
        self.held.update(map(id, contents.definitions))
        if read is None and (is_frozen or _is_frozen(value)):
            self.fixed[unique] = caching.digest(repr((contents.digest, names)))
            self._frozen.update({unique: contents} if contents.orders else {})
            self.paths.update({unique: contents.paths} if contents.paths else {})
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
        if is_class(value) and attributes and self._is_installed(value.__module__):
            self._installed(value, attributes)
        if (id(namespace), name) not in self._names:
            self._names[id(namespace), name] = self._variable(owner, name, value)
        return self._names[id(namespace), name]

    def _member(self, module: types.ModuleType, attributes: tuple[str, ...]) -> Any:
        if self._is_installed(module.__name__):
            self._installed(module, attributes)
            return module.__name__
        if not attributes or attributes[0] == "__dict__":
            return self._define(module)
        found = self._global(vars(module), attributes[0], attributes[1:])
        return found or self._global(vars(module), "__getattr__", ())

    def _installed(self, holder: Any, attributes: tuple[str, ...]) -> None:
        """Reaches the variable of an installed module or class that the attributes lead to."""
        if not attributes or attributes[0] in _PORTS or attributes[-1] in COLLECTING:
            return
        name, in_class = attributes[0], is_class(holder)
        if in_class and name == "__subclasses__":
            self.held.add(id(holder))
            self._define(holder)
        if in_class and (not holder.__flags__ & HEAP_TYPE or name.startswith("__")):
            return
        value, own = _follow(holder, attributes[:1]), vars(holder)
        self.guards.append(
            (holder if in_class else own, name, *([own[name]] if name in own else ()))
        )
        if isinstance(value, types.ModuleType):
            return self._installed(value, attributes[1:])
        if callable(value) and not _is_users(value):
            self._offered.append(value)
            return self._installed(value, attributes[1:]) if is_class(value) else None
        is_fixed = name in own and own[name] is value and _is_frozen(value)
        attributes = attributes[:1] if is_fixed else attributes
        if (id(holder), attributes) not in self._names:
            owner = name_of(holder).replace(":", ".") if in_class else holder.__name__
            read = None if is_fixed else functools.partial(_follow, holder, attributes)
            self._names[id(holder), attributes] = self._variable(owner, name, value, read=read)

    def _namespace(self, namespace: dict[str, Any]) -> Any:
        """For code that picks its globals by names that it computes."""
        self.guards.append((namespace, None, len(namespace)))
        self.facts |= UNSURE
        names = sorted(name for name in namespace.copy() if not _NOT_THE_USERS.fullmatch(name))
        return [(name, self._global(namespace, name, ())) for name in names]

    def _import(self, line: Import, namespace: dict[str, Any], summary: Summary) -> Any:
        is_installed = not line.level and self._is_installed(line.module)
        if is_installed and line.module not in sys.modules:  # A hit need not wait for it.
            self.guards.append((sys.modules, line.module))
            self._imports.append(line)
            return []
        try:
            module = __import__(line.module, namespace, None, line.names or (), line.level)
        except Exception:  # The function meets the same error, if it gets that far.
            self.guards.append((sys.modules, line.module))
            return None
        self.guards.append((sys.modules, module.__name__, sys.modules.get(module.__name__)))
        # One that is imported as a global may be used by any other function.
        uses = [use.attributes for use in summary.uses if use.name == line.name] or [()]
        found = [self._member(module, line.attributes + attributes) for attributes in uses]
        return [] if is_installed else found

    def _loaded(self, name: str, namespace: dict[str, Any]) -> Any:
        """For one of a summary's `modules`."""
        if name == "__name__":
            return self._namespace(namespace)
        self.computes_modules |= not name
        if not name or self._is_installed(name):
            return None
        module = sys.modules.get(name)
        self.guards.append((sys.modules, name, *([module] if name in sys.modules else ())))
        return self._define(module) if isinstance(module, types.ModuleType) else None

    def _attributes(self, thing: Any, skipped: Container[str] = ()) -> Any:
        annotations = lazy_annotations_of(thing)
        owner, attributes = self.name_for(thing), dict(vars(thing))
        holder = thing if isinstance(thing, type) else vars(thing)
        self.guards.append((holder, None, len(attributes)))
        self.guards += [(holder, name, value) for name, value in attributes.items()]
        if annotations:  # A class that cloudpickle has sent keeps these, and not their function.
            attributes["__annotate_func__"] = annotations
        found = []
        for name, value in sorted(attributes.items()):
            if name == "__annotate_func__" and callable(value) and not _is_users(value):
                value = annotations_of(thing)  # `typing` makes one that holds compiled code.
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
        defaults.update(function.__kwdefaults__ or {})
        for name, value in defaults.items():
            found.append((name, self._variable(owner, name, value)))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            found.append((name, self._cell(owner, name, cell, summary)))
        if self._is_installed(namespace.get("__name__")):  # Such as the wrapper of a decorator.
            self.facts |= {x for x in summary.facts if x[0] in (Role.ASSIGNED, Role.ORDERED)}
            return summary.digest, found, self._attributes(function)
        self.facts |= summary.facts
        held = [name for name, value in defaults.items() if not _is_frozen(value)]
        self.facts |= {(role, name) for name in held for role in (Role.USED, Role.WHOLE)}
        self.facts |= {(Role.ORDERED, ANY) for name in SUMMARIES if name in namespace}
        self._returned.append((function, summary.returned))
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
        if _is_users(function):  # What an installed package imports counts as part of it.
            imports += [self._loaded(name, namespace) for name in sorted(summary.modules)]
            aliases = {use.name for use in summary.uses if use.is_global} - {"import_module"}
            self.computes_modules |= any(namespace.get(x) is import_module for x in aliases)
        return summary.digest, found, imports, self._attributes(function)

    def _only_adds(self, use: Use, value: Any, holder: Any, name: str | None) -> bool:
        """If so, the variable's value cannot change a result by way of this use."""
        if not use.is_tally or not is_plain_tally(value, use.attributes):
            return False
        if type(value) not in SCALARS:
            self.guards.append((holder, name, value))
        return True

    def _cell(self, owner: str, name: str, cell: types.CellType, summary: Summary) -> Any:
        if name == "__classdict__":  # Lazy annotations hold their class's attributes this way.
            return None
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
        self._omitted = omitted_by(self._ignore)
        counted = self._variable(self.name_for(cached), "options", options)
        return counted, self._attributes(cached, ("__annotations__", "__annotate__"))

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
            is_native = not thing.__flags__ & HEAP_TYPE or thing.__flags__ & IMMUTABLE_TYPE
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


def _is_offered(cls: type) -> bool:
    """Whether an installed package's class is part of it, and was not made at a user's request."""
    return (
        module_name(cls.__module__) not in ("types", "abc") and ("<locals>" not in cls.__qualname__)
    ) or getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
