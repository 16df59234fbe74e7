"""What bytecode does with the values that it loads.

It goes by names alone: a variable, an attribute and a literal key of one name are taken for one
thing. Whatever is not recognized counts as a use of the whole value, which at worst causes a miss.
"""

from __future__ import annotations

import collections
import dis
import enum
import re
import sys
from collections.abc import Container, Iterator
from typing import NamedTuple, TypeAlias

GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
COLLECTING = ("add", "append", "appendleft", "extend", "update", "write", "flush")
JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))
SUMMARIES = ("len", "sorted", "min", "max", "bool")
"""The built-in functions to which the order of a set of strings makes no difference."""
ANY = "*"
"""Stands for a name that the code computes."""

_LOADS = re.compile(
    r"LOAD_(GLOBAL|NAME|ATTR|METHOD|FAST|FROM_DICT|.*DEREF)|IMPORT_FROM|.*_LOAD_FAST"
)
_IS_NULL_LAST = sys.version_info >= (3, 13)  # A null is pushed beside what is to be called.
_TESTS = ("CONTAINS_OP", "IS_OP", "POP_JUMP", "TO_BOOL", "UNARY_NOT")
_ENDS = ("POP_TOP", "STORE", "RETURN_VALUE")
_SHOWING = ("print", "debug", "info", "warning")
_REFLECTING = ("globals", "locals", "vars", "eval", "exec", "__dict__", "f_locals", "f_globals")


class Role(enum.Enum):
    NAMED = enum.auto()
    ASSIGNED = enum.auto()
    ADVANCED = enum.auto()
    """It is changed in a way that no memo is, as by `+=`, `append` or an assignment that always
    happens."""
    USED = enum.auto()
    """Its value goes somewhere other than back into itself or into a log."""
    WHOLE = enum.auto()
    """It is used, and not just for an item under a literal key."""
    PASSED = enum.auto()
    """It is handed on or returned, so that any of its attributes may show."""
    SURVEYED = enum.auto()
    """It is used, and not just to look keys up in."""
    ORDERED = enum.auto()
    """If it is a set, its order may show."""
    DROPPED = enum.auto()
    """It is called, and the result is thrown away."""


Facts: TypeAlias = "set[tuple[Role, str]]"
Steps: TypeAlias = "list[dis.Instruction]"


class _Chain(NamedTuple):
    """The steps that load something such as `self.stats["calls"]`."""

    start: int
    end: int
    names: list[str]
    keyed: set[str]
    """The names that a literal key follows."""
    method: str


def is_method(step: dis.Instruction) -> bool:
    return step.opname == "LOAD_METHOD" or "NULL|self" in step.argrepr


def _is_text(step: dis.Instruction) -> bool:
    return step.opname == "LOAD_CONST" and isinstance(step.argval, str)


def _chain_at(steps: Steps, start: int) -> _Chain:
    first, end, keyed = steps[start].argval, start + 1, set()
    names = list(first) if isinstance(first, tuple) else [first]  # Two variables, from Python 3.13.
    while not is_method(steps[end - 1]):
        if steps[end].opname in ATTRIBUTES:
            names, end = [*names, steps[end].argval], end + 1
        elif _is_text(steps[end]) and steps[end + 1].opname == "BINARY_SUBSCR":
            keyed.add(names[-1])
            names, end = [*names, steps[end].argval], end + 2
        else:
            return _Chain(start, end, names, keyed, "")
    method = names.pop()
    calls = ((n, step) for n, step in enumerate(steps[end : end + 3]) if "CALL" in step.opname)
    is_simple = any(step.arg == n for n, step in calls)  # One step for each argument.
    if method == "get" and names and is_simple and _is_text(steps[end]):
        keyed.add(names[-1])
        names.append(steps[end].argval)
    return _Chain(start, end, names, keyed, method)


def _chains(steps: Steps) -> Iterator[_Chain]:
    end = 0
    for start, step in enumerate(steps):
        if start >= end and _LOADS.match(step.opname):
            yield (chain := _chain_at(steps, start))
            end = chain.end


def _start_of(steps: Steps, last: int, left: int) -> int | None:
    """The step from which on all operands of `steps[last]` are made, but for the first `left`."""
    depth = 0
    for at in range(last, -1, -1):
        step = steps[at]
        if at < last and (step.opcode in JUMPS or step.opname.startswith(_ENDS)):
            break
        depth += dis.stack_effect(step.opcode, step.arg)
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
    is_update = steps[last - 1].opname.startswith(("SWAP", "ROT"))  # As in `self.n += 1`.
    start = _start_of(steps, last, int(not is_update and step.opname != "POP_TOP"))
    while start is not None and steps[start].opname == "PUSH_NULL":
        start += 1
    if (chain := chains.get(-1 if start is None else start)) is None:
        return [step.argval] * (step.opname == "STORE_ATTR")
    if step.opname == "POP_TOP":
        return chain.names + [chain.method] * bool(chain.method)
    key = step if step.opname == "STORE_ATTR" else steps[chain.end]
    return chain.names + [key.argval] * (key is step or _is_text(key))


def _can_be_skipped(steps: Steps, last: int) -> bool:
    return any(
        step.opname.startswith("RETURN")
        or (step.opcode in JUMPS and step.opname != "FOR_ITER" and step.argval > steps[last].offset)
        for step in steps[:last]
    )


def _roles(steps: Steps, chain: _Chain) -> Facts:
    """Those that follow from the use of the chain's value."""
    after = steps[chain.end]
    before = next((s for s in reversed(steps[: chain.start]) if s.opname != "PUSH_NULL"), after)
    is_test = after.opname.startswith(_TESTS) and not chain.method
    is_summary = before.opname == "LOAD_GLOBAL" and before.argval in SUMMARIES
    is_blind = (
        chain.method in ("isdisjoint", "issubset", "issuperset")
        if chain.method
        else is_test or (is_summary and "CALL" in after.opname and after.arg == 1)
    )
    is_lookup = is_test or chain.method in ("get", "setdefault") or _is_indexed(steps, chain.end)
    outer = chain.names[steps[chain.start].opname.startswith("LOAD_FAST") :]
    facts = {(Role.USED, name) for name in (*outer, chain.method)}
    facts |= {(Role.WHOLE, name) for name in outer if name not in chain.keyed}
    first, beside = steps[chain.start], steps[chain.end if _IS_NULL_LAST else chain.start - 1]
    is_called = chain.method or "NULL" in first.argrepr.split() or beside.opname == "PUSH_NULL"
    facts |= {(Role.PASSED, name) for name in outer[-1:] if not (is_called or is_lookup)}
    facts |= {(Role.SURVEYED, name) for name in outer[-1:] if not is_lookup}
    return facts | {(Role.ORDERED, name) for name in chain.names[: len(chain.names) - is_blind]}


def _is_indexed(steps: Steps, end: int) -> bool:
    """Whether the value that is loaded before this step is next used as in `value[key]`."""
    depth = 0
    for step in steps[end : end + 32]:
        if depth == 1 and step.opname in ("BINARY_SUBSCR", "STORE_SUBSCR"):
            return True
        if step.opcode in JUMPS or (depth := depth + dis.stack_effect(step.opcode, step.arg)) < 1:
            break
    return False


def _computes_names(steps: Steps, chain: _Chain) -> bool:
    if chain.names == ["getattr"]:
        return not any(map(_is_text, steps[chain.end + 1 : chain.end + 3]))
    return any(name in _REFLECTING for name in chain.names)


def _fills_memo(
    steps: Steps, last: int, target: list[str], loaded: list[_Chain], parameters: Container[str]
) -> bool:
    """Whether the assignment can be that of a value which is worked out the first time only."""
    before, is_item = steps[last - 1], steps[last].opname == "STORE_SUBSCR"
    if before.opname.startswith(("SWAP", "ROT")) or not _can_be_skipped(steps, last):
        return False
    end = _start_of(steps, last, 1) if is_item or steps[last].opname == "STORE_ATTR" else last
    sources = [chain for chain in loaded if chain.start < (end or 0)]
    if not sources and (start := _start_of(steps, last, 0)) is not None:
        return start + 1 != end or steps[start].opname != "LOAD_CONST"  # A mere mark of a visit.
    if any(chain.names[-1:] == target[-1:] for chain in sources):
        return False
    # What depends on an argument must be kept under a key that does too.
    is_keyed = is_item and not _is_text(before)
    return is_keyed or not any(name in parameters for each in sources for name in each.names[:1])


def facts_of(steps: Steps, parameters: Container[str]) -> tuple[Facts, Facts]:
    """The roles of names in any case, and those that they have if the code's result is used."""
    chains = {chain.start: chain for chain in _chains(steps)}
    facts: Facts = {(Role.ORDERED, step.argval) for step in steps if _is_text(step)}
    returned: Facts = set()
    roles = {start: _roles(steps, chain) for start, chain in chains.items()}
    facts.update(fact for each in roles.values() for fact in each if fact[0] is Role.ORDERED)
    if any(_computes_names(steps, chain) for chain in chains.values()):
        facts.add((Role.ORDERED, ANY))
    stores: collections.Counter[str] = collections.Counter()
    aliases: list[tuple[str, str]] = []  # As from `entry = table[key]`.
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
        if step.opname == "STORE_FAST" and loaded:
            aliases += [(step.argval, name) for name in loaded[0].names[-1:]]
        if not target:
            continue
        inert = [chain for chain in loaded if chain.names and chain.names[-1] in target]
        if step.opname == "POP_TOP":
            facts.add((Role.DROPPED, target[-1]))
            if any(chain.method in COLLECTING for chain in loaded):
                facts.update((Role.ADVANCED, name) for name in loaded[0].names[-1:])
            is_idle = target[-1] in _SHOWING or target == ["next"]
            inert = loaded if is_idle else inert
        else:
            stores[target[-1]] += 1
            if stores[target[-1]] > 1 or not _fills_memo(steps, last, target, loaded, parameters):
                facts.update((Role.ADVANCED, name) for name in target)
        for chain in inert:
            is_called = step.opname == "POP_TOP" and chain is loaded[0]
            roles[chain.start] = set() if is_called else {(Role.USED, chain.method)}
    facts |= {(Role.ADVANCED, name) for local, name in aliases if (Role.ADVANCED, local) in facts}
    return facts.union(*roles.values()), returned
