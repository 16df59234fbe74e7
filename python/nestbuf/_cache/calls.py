"""The key of a call, which is the same for the caches in memory and on disk."""

from __future__ import annotations

import inspect
import itertools
import operator
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .. import _core
from .._core import CacheKey, caching
from .._errors import UnsupportedError, UsageError
from .arguments import Parameters, omitted_by
from .bytecode import tallies_of
from .changes import Places, feedback_in, places_in
from .contents import Contents, Hidden, contents_of, overlaps, refusal, refuse_sentinel
from .files import OPENING, Files
from .flow import ANY
from .modes import GLOBAL_GENERATORS, current_directory, environment_for, modes_for
from .objects import is_random, unfilled_properties
from .origins import find_named, name_of, package_of
from .reach import Reach, function_guards, global_names, short_name

_KEPT_REACHES = 16
_SHOWN = 6
_IMPORTS = "importlib.import_module"

# For each variable that a cached function changed: the digest that it left, and the one which that
# stands for. Functions that share a counter share its line.
_left: dict[str, tuple[str | None, str | None]] = {}


class Trace(NamedTuple):
    """What is remembered of a call, to explain a later miss."""

    arguments: dict[str, str]
    """The digest of each argument and mode."""
    reached: dict[str, str]
    keys: Mapping[str, list[CacheKey]]
    """Of the arguments. Empty for a call in another process."""

    def differences(self, before: Trace) -> list[str]:
        found = []
        for name in {**self.arguments, **before.arguments}:
            if self.arguments.get(name) != before.arguments.get(name):
                detail = None
                if name in self.keys and name in before.keys:
                    detail = _core.hashing.explain(
                        self.keys[name][0], before.keys[name][0], (name,)
                    )
                found.append(detail or f"{name} changed")
        now, then = self.reached, before.reached
        found += [f"{name} changed" for name in now if then.get(name, now[name]) != now[name]]
        return found or [f"{name} changed" for name in sorted(now.keys() ^ then.keys())]

    def explain(self, before: Trace | None) -> str:
        if before is None:
            return "there is no earlier call to compare with"
        found = self.differences(before)
        found[_SHOWN:] = ["and more"] * (len(found) > _SHOWN)
        return "; ".join(found) or "the entry was removed, or never stored"


class Call(NamedTuple):
    digest: str
    trace: Trace
    reach: Reach
    parameters: Parameters
    roots: list[Any]
    """The function, and the definitions that its arguments hold."""
    variables: dict[str, str]
    """The digests of the reach's live variables."""
    given: dict[str, Contents]
    """The arguments, and the function itself if it is an object."""
    read: list[Contents]
    """Those and the live variables."""
    files: Files | None


class Unkept(NamedTuple):
    """Why a call's result is not kept."""

    reason: str
    is_surprising: bool = False
    """Whether the user is warned, since the cause may lie deep in a library."""


def _link(read: dict[str, Contents], reach: Reach, places: Any, is_hidden: bool = False) -> Any:
    """The digests, with what their definitions are and where else their objects were met.

    With `is_hidden`, the code may have the values under other names than these.
    """
    digests = {}
    for name, contents in read.items():
        digests[name] = contents.digest
        if contents.definitions or contents.mutable:
            names = [reach.name_for(each) for each in contents.definitions]
            addresses = list(map(id, contents.mutable))
            links = not places.keys().isdisjoint(addresses) and list(map(places.get, addresses))
            places.update(
                zip(addresses, zip(itertools.repeat(name), itertools.count()), strict=False)
            )
            orders = reach.orders_in(contents, ANY if is_hidden else short_name(name))
            digests[name] = caching.digest(
                repr((contents.digest, names, links, contents.layout, orders))
            )
    return digests


def _looks(contents: Contents) -> Any:
    return contents.digest, contents.keys[0], contents.layout, contents.orders


def _refusal(error: UnsupportedError, name: str) -> UnsupportedError:
    return refusal(error, name, ".".join(map(str, (name, *(error.path or ())[:1]))))


def _generators(read: list[Contents]) -> list[Any]:
    return [each for contents in read for each in contents.objects if is_random(each)]


class Keys:
    """Makes the keys of one function. Threads may share it: at worst they repeat some work."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        self._function = function
        self._options = options
        self._omitted = omitted_by(options["ignore"])
        self._reaches: dict[tuple[int, ...], tuple[Reach, Parameters]] = {}
        self._own: frozenset[str] = frozenset()  # The variables that the function itself changes.
        self._parameters: tuple[list[Any], Parameters] | None = None

    @property
    def changes_state(self) -> bool:
        return bool(self._own)

    def _current_parameters(self) -> Parameters:
        if self._parameters is None or not caching.holds(self._parameters[0]):
            self._parameters = function_guards(self._function), Parameters(self._function)
        return self._parameters[1]

    def ignored_variables(self) -> set[str]:
        """A parameter's name stands for its default too, but not for a global of that name."""
        owner = name_of(inspect.unwrap(self._function)).replace(":", ".")
        names = self._current_parameters().names
        paths = (path.replace("/", ".") for path in self._options["ignore"])
        return {f"{owner}.{path}" if path.partition(".")[0] in names else path for path in paths}

    def _new_reach(self, roots: list[Any], parameters: Parameters) -> Reach:
        inner = inspect.unwrap(self._function)
        namespace, ignored = getattr(inner, "__globals__", {}), self.ignored_variables()
        # A package that caches a function of its own is the project, even if it is installed.
        named, own = (
            getattr(f, "__func__", f) for f in (find_named(name_of(inner)), self._function)
        )
        is_home = named not in (None, inner, own)
        reach = Reach(roots, package_of(namespace.get("__name__")) if is_home else None, ignored)
        closure = inner.__code__.co_freevars if hasattr(inner, "__code__") else ()
        for name in ignored.difference(reach.ignored, namespace, closure, GLOBAL_GENERATORS):
            if name.isidentifier() and parameters.more is None:
                raise UsageError(f"ignore= has {name!r}, which is no parameter or variable")
        return reach

    def _survey(self, roots: list[Any]) -> tuple[Reach, dict[str, Contents]]:
        """What the roots reach, and what is in its live variables at this moment."""
        address, parameters = tuple(map(id, roots)), self._current_parameters()
        reach, made_with = self._reaches.get(address, (None, None))
        is_new = reach is None or made_with is not parameters or not caching.holds(reach.guards)
        while True:
            if reach is None or is_new:
                reach = self._new_reach(roots, parameters)
                if len(self._reaches) >= _KEPT_REACHES:
                    self._reaches = {}
                self._reaches[address] = reach, parameters
            live = {name: reach.read(name, short) for name, short, _ in reach.live}
            for name, _, held in reach.live:
                now = live[name].definitions
                if len(now) != len(held) or not all(map(operator.is_, now, held)):
                    break
            else:
                return reach, live
            if is_new:
                raise UnsupportedError(f"at {name}: it holds other code each time that it is read")
            is_new = True

    def _read_arguments(
        self, bound: dict[str, Any], more: str | None, hidden: Hidden | None = None
    ) -> dict[str, Contents]:
        read = {}
        leaves, any_order = self._options["leaves"], self._options["ignore_dict_order"]
        for name, value in bound.items():
            if (omitted := self._omitted.get(name, {})) is None:
                continue
            if name in (more, "**") and self._omitted:
                value = {k: v for k, v in value.items() if self._omitted.get(k, {}) is not None}
            if name == "self" and isinstance(
                inner := inspect.unwrap(self._function), types.FunctionType
            ):
                omitted = {**dict.fromkeys(tallies_of(inner, value)), **omitted}
            try:
                read[name] = contents_of(value, leaves, any_order, omitted, hidden=hidden)
            except UnsupportedError as error:
                raise _refusal(error, name) from error.__cause__
        if type(self._function) is not types.FunctionType or self._options["version"] is not None:
            read["the function"] = contents_of(self._function, hidden=hidden)
            read["the version"] = contents_of(self._options["version"], hidden=hidden)
        return read

    def _files(
        self, keywords: dict[str, Any], reach: Reach, read: dict[str, Contents]
    ) -> Files | None:
        named = {name: keywords.get(name) for name in self._options["files"]}
        held: dict[str, list[Any]] = {}
        if reach.reads_paths and OPENING not in self._options["ignore"]:
            held = reach.paths | {name: each.paths for name, each in read.items() if each.paths}
        return Files(named, held) if named or held else None

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        parameters = self._current_parameters()
        bound = parameters.bind(args, kwargs)
        read = self._read_arguments(bound, parameters.more)
        roots = [self._function] if type(self._function) is types.FunctionType else []
        for contents in read.values():
            roots += contents.definitions
        reach, live = self._survey(roots)
        for name, contents in read.items():
            for each in contents.definitions:
                if type(each) is object and id(each) not in reach.held and not global_names(each):
                    try:  # Nothing tells it from any other.
                        refuse_sentinel(bound.get(name), each)
                    except UnsupportedError as error:
                        raise _refusal(error, name) from None
        places: dict[int, Any] = {}
        variables = _link(live, reach, places)
        arguments = _link(read, reach, places, parameters.is_hidden)
        everything = [*read.values(), *live.values()]
        if shared := overlaps([x for each in everything if each.layout for x in each.mutable]):
            arguments["the memory that arrays share"] = caching.digest(repr(shared))
        if reach.uses_directory:
            arguments["the current directory"] = current_directory()
        files = self._files({**kwargs, **bound}, reach, {**read, **live})
        arguments.update(files.digests() if files else {}, **modes_for(reach.packages))
        if reach.environment:
            arguments.update(environment_for(reach.environment))
        reached = self._as_found({**reach.fixed, **variables})
        trace = Trace(arguments, reached, {name: each.keys for name, each in read.items()})
        return Call(
            _digest(trace), trace, reach, parameters, roots, variables, read, everything, files
        )

    def _as_found(self, reached: dict[str, str]) -> dict[str, str]:
        """With the function's own changes undone, unless something else has changed them since."""
        for name in self._own:
            left, found = _left[name]
            if reached.get(name) == left:
                reached.pop(name, None)
                reached.update({} if found is None else {name: found})
        return reached

    def watch(
        self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Callable[[], Call | Unkept]:
        """Call it before the function runs, and its result afterwards. That gives the call to keep
        the function's result under, unless a hit would not be as good as running it again.
        """
        generators = _generators(call.read)
        drawn = contents_of(generators).digest if generators else None
        states = {n: read() for n, read in GLOBAL_GENERATORS.items() if not call.reach.ignores(n)}
        modules = len(sys.modules)
        found = {name: _places(call.reach, name) for name in call.variables}
        objects = (each for contents in call.given.values() for each in contents.objects)
        unfilled = {id(each): unfilled_properties(each) for each in objects}

        def settle() -> Call | Unkept:
            if generators and contents_of(generators).digest != drawn:
                return Unkept("the function draws from a random generator")
            if call.reach.computes_modules and not call.reach.ignores(_IMPORTS):
                advice = f"import it by a statement, or pass ignore={[_IMPORTS]}"
                return Unkept(f"the function computes the name of a module: {advice}", True)
            if len(sys.modules) != modules and "random" not in call.reach.packages:
                states.pop("random", None)  # Some packages draw from it as they are imported.
            if used := [name for name in states if GLOBAL_GENERATORS[name]() != states[name]]:
                advice = f"give it a generator of its own, or pass ignore={used}"
                return Unkept(f"the function draws from the global {used[0]}: {advice}", True)
            try:
                bound = call.parameters.bind(args, kwargs)
                given = self._read_arguments(bound, call.parameters.more, unfilled)
                reach, live = self._survey(call.roots)
                files = call.files.digests() if call.files else {}
            except (UnsupportedError, OSError) as error:
                return Unkept(f"what the function was given or reaches has changed: {error}")
            for name, before in call.given.items():
                if _looks(given[name]) != _looks(before):
                    return Unkept(f"the function changes its argument {name}, and a hit would not")
            variables = _link(live, reach, {})
            if call.files and call.files.fault:
                advice = f"name what it reads in files=, and pass ignore={[OPENING]}"
                return Unkept(f"{call.files.fault}: {advice}", True)
            if changed := sorted(files.items() - call.trace.arguments.items()):
                advice = "give the path of an output as a str, and leave it out of files="
                return Unkept(f"{changed[0][0]} changed while the function ran: {advice}", True)
            if reach is call.reach and variables == call.variables:
                return call
            return self._adopt(call, reach, {**reach.fixed, **variables}, found)

        return settle

    def _adopt(
        self, call: Call, reach: Reach, after: dict[str, str], found: dict[str, Places]
    ) -> Call | Unkept:
        """Takes what changed during a call for the function's own doing, if it can be that."""
        before = {**call.reach.fixed, **call.variables}
        changed = [name for name in {**before, **after} if before.get(name) != after.get(name)]
        for name in sorted(before.keys() & after.keys() & set(changed)):
            is_same = name in reach.values and reach.values[name] is call.reach.values.get(name)
            if not is_same and not reach.is_assigned(name):
                return Unkept(f"other code changed {name} while the function ran")
        for name in changed:
            if name not in reach.values or not (name in before or reach.is_assigned(name)):
                continue
            then = found.get(name) or _places(call.reach, name)
            if used := feedback_in(short_name(name), then, _places(reach, name), reach.facts):
                advice = f"if that only saves time, pass ignore={used}"
                return Unkept(f"the function both changes {name} and uses it: {advice}", True)
        reached: dict[str, Any] = dict(call.trace.reached)
        for name in changed:
            left, first = _left.get(name, ("", None))
            reached[name] = first if left == before.get(name) else before.get(name)
            _left[name] = after.get(name), reached[name]
        self._own = self._own.union(changed)
        trace = call.trace._replace(reached={k: v for k, v in reached.items() if v is not None})
        return call._replace(digest=_digest(trace), trace=trace)


def _places(reach: Reach, name: str) -> Places:
    if name not in reach.values:
        return {}
    return places_in(short_name(name), reach.value_of(name), reach.omitted_in(name))


def _digest(trace: Trace) -> str:
    return caching.digest(repr((trace.arguments, sorted(trace.reached.items()))))
