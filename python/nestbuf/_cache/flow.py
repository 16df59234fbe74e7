"""What bytecode does with the values that it loads.

It goes by names alone: a variable, an attribute and a literal key of one name are taken for one
thing. A fact is a name with a role that it has somewhere in the code. More facts mean more misses,
so code that is not recognized gets all the roles that it could have.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from .steps import ATTRIBUTES, HAS_NULL, IS_NULL_LAST, VARIABLES, Step, Steps

COLLECTING = ("add", "append", "appendleft", "extend", "update", "write", "flush")
SUMMARIES = ("len", "sorted", "min", "max", "bool")
"""The built-in functions to which the order of a set of strings makes no difference."""
ANY = "*"
"""Stands for a name that the code computes."""

_LOADS = (*VARIABLES, *ATTRIBUTES, "IMPORT_FROM")
_TESTS = ("CONTAINS_OP", "IS_OP", "POP_JUMP", "TO_BOOL", "UNARY_NOT")
_ENDS = ("POP_TOP", "STORE", "RETURN_VALUE")
_SWAPS = ("SWAP", "ROT")
_SHOWING = ("print", "debug", "info", "warning")
_REFLECTING = (
    *("globals", "locals", "vars", "eval", "exec", "__dict__", "f_locals", "f_globals", "pickle"),
    *("getattr", "attrgetter", "getmembers", "__getattribute__", "__getstate__", "__reduce_ex__"),
)


class Role(enum.Enum):
    NAMED = enum.auto()
    """It occurs at all, as a global or an attribute."""
    ASSIGNED = enum.auto()
    """A global, a closure's variable or an attribute of this name is set."""
    CHANGED = enum.auto()
    """A statement changes it, or something that lies within it."""
    USED = enum.auto()
    """Its value goes somewhere other than back into itself or into a log."""
    WHOLE = enum.auto()
    """It is used, and not just for an item under a literal key."""
    PASSED = enum.auto()
    """It is handed on or returned, so that any of its attributes may show."""
    ORDERED = enum.auto()
    """If it is a set, its order may show."""
    DROPPED = enum.auto()
    """It is called, and the result is thrown away."""


Facts: TypeAlias = "set[tuple[Role, str]]"
UNSURE = frozenset(((Role.ORDERED, ANY), (Role.USED, ANY)))
"""The facts of code that can get at a value without naming it."""


class _Chain(NamedTuple):
    """The steps that load something such as `self.stats["calls"]`."""

    start: int
    end: int
    names: list[str]
    keyed: set[str]
    """The names that a literal key follows."""
    method: str
    """The method that is called on it, or ""."""


def _chain_at(steps: Steps, start: int) -> _Chain:
    names, end, keyed = [steps[start].argval], start + 1, set()
    while steps[end - 1].opname != "LOAD_METHOD":
        if steps[end].opname in ATTRIBUTES:
            names, end = [*names, steps[end].argval], end + 1
        elif steps[end].is_text and steps[end + 1].opname == "BINARY_SUBSCR":
            keyed.add(names[-1])
            names, end = [*names, steps[end].argval], end + 2
        else:
            return _Chain(start, end, names, keyed, "")
    method = names.pop()
    calls = ((n, step) for n, step in enumerate(steps[end : end + 3]) if "CALL" in step.opname)
    is_simple = any(step.arg == n for n, step in calls)  # One step for each argument.
    if method == "get" and names and is_simple and steps[end].is_text:
        keyed.add(names[-1])
        names.append(steps[end].argval)
    return _Chain(start, end, names, keyed, method)


def _chains(steps: Steps) -> Iterator[_Chain]:
    end = 0
    for start, step in enumerate(steps):
        if start >= end and step.opname in _LOADS:
            yield (chain := _chain_at(steps, start))
            end = chain.end


def _is_update(steps: Steps, last: int) -> bool:
    """Whether this step ends a statement such as `self.n += 1`."""
    is_store = steps[last].opname in ("STORE_ATTR", "STORE_SUBSCR")
    return is_store and steps[last - 1].opname.startswith(_SWAPS)


def _start_of(steps: Steps, last: int, left: int) -> int | None:
    """Where the operands of `steps[last]` begin, but for the first `left` of them.

    None unless the steps in between run in a row, and hand their values to nothing else.
    """
    depth, barriers = 0, (*_ENDS, "YIELD", *(() if _is_update(steps, last) else _SWAPS))
    for at in range(last, -1, -1):
        step = steps[at]
        if at < last and (step.is_jump or step.opname.startswith(barriers)):
            break
        depth += step.effect
        if depth >= -left:
            return at
        if step.is_jump_target:
            break
    return None


def _target(steps: Steps, last: int, chains: dict[int, _Chain]) -> list[str]:
    """The names that lead to what the statement changes."""
    step = steps[last]
    if step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
        return [step.argval]
    if step.opname not in ("STORE_ATTR", "STORE_SUBSCR", "POP_TOP"):
        return []
    has_value_first = step.opname != "POP_TOP" and not _is_update(steps, last)
    start = _start_of(steps, last, int(has_value_first))
    while start is not None and steps[start].opname == "PUSH_NULL":
        start += 1
    if (chain := chains.get(-1 if start is None else start)) is None:
        return ["", step.argval] if step.opname == "STORE_ATTR" else []  # An object with no name.
    if step.opname == "POP_TOP":
        return chain.names + [chain.method] * bool(chain.method)
    key = step if step.opname == "STORE_ATTR" else steps[chain.end]
    return chain.names + [key.argval] * (key is step or key.is_text)


def _roles(steps: Steps, chain: _Chain) -> Facts:
    """Those that follow from the use of the chain's value."""
    after = steps[chain.end]
    is_test = after.opname.startswith(_TESTS) and not chain.method
    is_blind = (
        chain.method in ("isdisjoint", "issubset", "issuperset")
        if chain.method
        else is_test or _is_summarized(steps, chain)
    )
    is_lookup = is_test or chain.method in ("get", "setdefault") or _is_indexed(steps, chain.end)
    outer = chain.names[steps[chain.start].opname == "LOAD_FAST" :]  # Without a local variable.
    facts = {(Role.USED, name) for name in (*outer, chain.method)}
    facts |= {(Role.WHOLE, name) for name in outer if name not in chain.keyed}
    is_called = chain.method or _is_called(steps, chain)
    facts |= {(Role.PASSED, name) for name in outer[-1:] if not (is_called or is_lookup)}
    return facts | {(Role.ORDERED, name) for name in chain.names[: len(chain.names) - is_blind]}


def _is_summarized(steps: Steps, chain: _Chain) -> bool:
    """Whether it is the only argument of one of the `SUMMARIES`."""
    at = chain.start - 1 - (steps[chain.start - 1].opname == "PUSH_NULL")
    function, call = steps[at], steps[chain.end]
    if any(step.is_jump_target for step in steps[at + 1 : chain.end]):
        return False
    is_summary = function.opname == "LOAD_GLOBAL" and function.argval in SUMMARIES
    return is_summary and (call.opname, call.arg) == ("CALL", 1)


def _steps_above(steps: Steps, end: int) -> Iterator[tuple[Step, int]]:
    """Those that run until the value that is loaded before this step may be gone from the stack.
    With each, how many values lie above that one.
    """
    depth = 0
    for step in steps[end : end + 32]:
        yield step, depth
        if step.is_jump or (depth := depth + step.effect) < 1:
            break


def _is_indexed(steps: Steps, end: int) -> bool:
    """Whether the value that is loaded before this step is next used as in `value[key]`."""
    kinds = "BINARY_SUBSCR", "STORE_SUBSCR"
    return any(step.opname in kinds and depth == 1 for step, depth in _steps_above(steps, end))


def _is_called(steps: Steps, chain: _Chain) -> bool:
    if not HAS_NULL:
        above = _steps_above(steps, chain.end)
        return any("CALL" in step.opname and depth + step.effect == 0 for step, depth in above)
    first, beside = steps[chain.start], steps[chain.end if IS_NULL_LAST else chain.start - 1]
    return "NULL" in first.argrepr.split() or beside.opname == "PUSH_NULL"


def _is_literal_getattr(steps: Steps, chain: _Chain) -> bool:
    """Whether the chain begins `getattr(variable, "name")`, with or without a simple default."""
    rest = [step for step in steps[chain.end : chain.end + 5] if step.opname != "PUSH_NULL"]
    if chain.names != ["getattr"] or len(rest) < 3 or not rest[1].is_text:
        return False
    count = 2 + (rest[2].opname in ("LOAD_CONST", *VARIABLES))
    is_call = [(step.opname, step.arg) for step in rest[count : count + 1]] == [("CALL", count)]
    return is_call and rest[0].opname in VARIABLES


def _indirect_facts(steps: Steps, chains: Iterable[_Chain]) -> Facts:
    """Of the names that the code has as text, or computes."""
    facts: Facts = set()
    for step in steps:
        if step.is_text:  # As in "{0.words}" and in the "@words" of a query in pandas.
            names = step.argval, *re.findall(r"[.@](\w+)", step.argval)
            facts.update((Role.ORDERED, name) for name in names)
            queried = re.findall(r"@(\w+)", step.argval)
            facts.update((role, name) for role in (Role.USED, Role.WHOLE) for name in queried)
        elif step.opname == "MATCH_CLASS":
            facts.add((Role.ORDERED, ANY))
    for chain in chains:
        if _is_literal_getattr(steps, chain):
            name = next(step.argval for step in steps[chain.end :] if step.is_text)
            facts.update((role, name) for role in (Role.NAMED, Role.USED, Role.WHOLE))
        elif any(name in _REFLECTING for name in (*chain.names, chain.method)):
            facts |= UNSURE
    return facts


def _flows_back(steps: Steps, chain: _Chain, target: list[str]) -> bool:
    """Whether it loads what its statement changes, as in `n = n + 1`. That is no use of `n`."""
    if steps[chain.start - 1].opname.startswith(("COPY", "DUP")):  # The `n` of `self.n += 1`.
        return chain.names == target[-1:]
    return bool(chain.names) and chain.names == target[: len(chain.names)]


def _only_shows(statement: Steps, target: list[str]) -> bool:
    """Whether the call, whose result is dropped, puts its arguments where no code reads them."""
    values = [step.argval for step in statement]
    has_file = any(type(value) is tuple and "file" in value for value in values)
    if has_file and "stderr" not in values and "stdout" not in values:
        return False
    return target[-1] in _SHOWING or target == ["next"]


def facts_of(steps: Steps) -> tuple[Facts, Facts]:
    """The roles of names in any case, and those that they have if the code's result is used."""
    chains = {chain.start: chain for chain in _chains(steps)}
    facts = _indirect_facts(steps, chains.values())
    returned: Facts = set()
    roles = {start: _roles(steps, chain) for start, chain in chains.items()}
    facts.update(fact for each in roles.values() for fact in each if fact[0] is Role.ORDERED)
    for last, step in enumerate(steps):
        if step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "DELETE_GLOBAL"):
            facts.add((Role.ASSIGNED, step.argval))
        if not step.opname.startswith(_ENDS):
            continue
        start, target = _start_of(steps, last, 0), _target(steps, last, chains)
        loaded = [
            chains[at] for at in range(last if start is None else start, last) if at in chains
        ]
        if step.opname == "RETURN_VALUE":
            returned.update(*(roles.pop(chain.start) for chain in loaded))
        if not target:
            continue
        inert = [chain for chain in loaded if _flows_back(steps, chain, target)]
        if step.opname == "POP_TOP":
            facts.add((Role.DROPPED, target[-1]))
            if any(chain.method in COLLECTING for chain in loaded):
                facts.update((Role.CHANGED, name) for name in loaded[0].names[-1:])
            inert = loaded if _only_shows(steps[start:last], target) else inert
        else:
            facts.update((Role.CHANGED, name) for name in target)
        for chain in inert:
            is_called = step.opname == "POP_TOP" and chain is loaded[0]
            roles[chain.start] = set() if is_called else {(Role.USED, chain.method)}
    return facts.union(*roles.values()), returned
