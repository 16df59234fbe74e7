"""What a function's bytecode does, and which names it reads and writes."""

from __future__ import annotations

import collections
import functools
import io
import re
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._core import caching
from .flow import COLLECTING, Facts, Role, facts_of
from .steps import ATTRIBUTES, GLOBALS, VARIABLES, Step, Steps, steps_of

_IMPORTING = ("import_module", "__import__")
_TALLIES = (
    *(int, float, str, list, set, dict, io.TextIOWrapper, io.StringIO),
    *(collections.Counter, collections.defaultdict, collections.deque),
)


class Use(NamedTuple):
    """A variable and the attributes that follow it, as in `helpers.scale`."""

    is_global: bool
    name: str
    attributes: tuple[str, ...]
    is_tally: bool
    """Whether the statement only adds to it, as `calls += 1` and `seen.append(x)` do."""


class Import(NamedTuple):
    """A name that an import statement within a function binds, or "" for `import_module("m")`."""

    name: str
    module: str
    names: tuple[str, ...] | None
    level: int
    attributes: tuple[str, ...]


class Summary(NamedTuple):
    """Of a function's code, with the functions and classes that are defined within it."""

    digest: str
    """Of all but where it is written, so that moving it or adding a comment changes nothing."""
    uses: tuple[Use, ...]
    imports: tuple[Import, ...]
    facts: Facts
    returned: Facts
    """Further facts, which hold if its result is used."""
    environment: frozenset[str]
    """The environment variables that it reads. "" stands for one whose name it computes."""
    modules: frozenset[str]
    """Those that it takes from `sys.modules`. "" stands for one that it takes or imports by a name
    that it computes, and "__name__" for its own."""


def _text_of(constant: Any) -> str:
    if isinstance(constant, types.CodeType):
        return summarize(constant).digest
    if isinstance(constant, tuple):
        return f"({','.join(map(_text_of, constant))})"
    if isinstance(constant, frozenset):
        return f"{{{','.join(sorted(map(_text_of, constant)))}}}"
    return hex(constant) if type(constant) is int else ascii(constant)


def _statement_end(steps: Steps, end: int, depth: int) -> tuple[int, int]:
    """The next step that drops or stores a value, and the depth of the stack after it.

    Both are -1 if the code branches or returns first.
    """
    for at in range(end, len(steps)):
        step = steps[at]
        if step.is_jump or step.opname.startswith(("RETURN", "YIELD", "RAISE")):
            break
        depth += step.effect
        if step.opname.startswith(("POP_TOP", "STORE")):
            return at, depth
    return -1, -1


def _is_tally(steps: Steps, start: int, end: int) -> bool:
    """`steps[start:end]` load a variable and its attributes. It follows that value on the stack."""
    is_method = steps[end - 1].opname == "LOAD_METHOD"
    at, depth = _statement_end(steps, end, 1 + is_method)
    if depth != 0:
        return False
    last, before = steps[at], steps[end:at]
    if last.opname == "POP_TOP":
        is_called = steps[at - 1].opname.startswith("CALL")
        return is_method and is_called and steps[end - 1].argval in COLLECTING
    operators = {step.argrepr if step.opname == "BINARY_OP" else step.opname for step in before}
    is_updated = not operators.isdisjoint(("+=", "-=", "INPLACE_ADD", "INPLACE_SUBTRACT"))
    if last.opname in ("STORE_ATTR", "STORE_SUBSCR"):
        return is_updated and any(name.startswith(("COPY", "DUP")) for name in operators)
    is_updated |= not operators.isdisjoint(("+", "BINARY_ADD"))
    # In the body of a class, `STORE_NAME` makes an attribute of what may have been a global.
    return is_updated and last.opname != "STORE_NAME" and last.argval == steps[start].argval


def _key_at(steps: Steps, at: int, is_called: bool) -> Step | None:
    """The one step that loads the key of `table[key]`, `table.get(key)` or `function(key)`.

    `steps[at]` loads the table or the function. A call may have one more simple argument.
    """
    ahead = [
        step for step in steps[at + 1 : at + 8] if step.opname not in ("PUSH_NULL", "KW_NAMES")
    ]
    is_get = ahead[0].opname in ATTRIBUTES and ahead[0].argval == "get"
    key, *rest = ahead[is_get:]
    kinds = [each.opname for each in rest] + ["", ""]
    if not (is_get or is_called):
        return key if kinds[0] in ("BINARY_SUBSCR", "STORE_SUBSCR") else None
    count = 1 + (kinds[0] in ("LOAD_CONST", *VARIABLES))
    call = count - (kinds[count - 1] != "LOAD_CONST")  # The names of keywords may be a constant.
    is_whole = call < len(rest) and kinds[call].startswith("CALL") and rest[call].arg == count
    return key if is_whole and (call < count or "KW" in kinds[call]) else None


def _text(key: Step | None) -> str:
    return key.argval if key is not None and key.is_text else ""


def _loads_of(steps: Steps, names: tuple[str, ...]) -> list[int]:
    kinds = (*GLOBALS, *ATTRIBUTES, "LOAD_DEREF", "IMPORT_FROM")
    return [at for at, step in enumerate(steps) if step.opname in kinds and step.argval in names]


def _environment(steps: Steps) -> Iterator[str]:
    for at in _loads_of(steps, ("environ", "environb", "getenv", "expandvars")):
        if steps[at + 1].opname == "CONTAINS_OP":  # As in `"NAME" in os.environ`.
            is_whole = steps[at - 1].opname in GLOBALS and not steps[at - 1].is_jump_target
            yield _text(steps[at - 2] if is_whole else None)
        elif [step.opname for step in steps[at + 2 : at + 3]] != ["STORE_SUBSCR"]:
            yield _text(_key_at(steps, at, steps[at].argval == "getenv"))


def _importers(steps: Steps) -> Iterator[str]:
    """For each use of `import_module` or `__import__`, the module, or "" if that is computed."""
    for at, step in enumerate(steps):
        if step.opname in (*VARIABLES, *ATTRIBUTES) and step.argval in _IMPORTING:
            yield _text(_key_at(steps, at, True))


def _modules(steps: Steps) -> Iterator[str]:
    yield from (name for name in _importers(steps) if not name)
    for at in _loads_of(steps, ("modules",)):
        if steps[at - 1].argval == "sys" and steps[at + 1].opname != "CONTAINS_OP":
            key = _key_at(steps, at, False)
            yield "__name__" if key is not None and key.argval == "__name__" else _text(key)


def _uses(steps: Steps) -> Iterator[Use]:
    for start, step in enumerate(steps):
        if step.is_text:  # pandas reads "@limit" in a query from its caller's variables.
            yield from (Use(True, name, (), False) for name in re.findall(r"@(\w+)", step.argval))
        if step.opname not in VARIABLES:
            continue
        end = start + 1
        while steps[end].opname in ATTRIBUTES:
            end += 1
        attributes = tuple(each.argval for each in steps[start + 1 : end])
        is_tally = _is_tally(steps, start, end)
        if is_tally and steps[end].opname in ("COPY", "DUP_TOP") and steps[end].arg != 2:
            attributes += (steps[end + 1].argval,)  # As in `self.calls += 1`.
        yield Use(step.opname in GLOBALS, step.argval, attributes, is_tally)


def _imports(steps: Steps) -> Iterator[Import]:
    for name in filter(None, _importers(steps)):
        module = name.lstrip(".")
        yield Import("", module, ("__name__",), len(name) - len(module), ())
    for start, step in enumerate(steps):
        if step.opname != "IMPORT_NAME":
            continue
        level, names = steps[start - 2].argval, steps[start - 1].argval
        attributes: tuple[str, ...] = ()
        left = len(names or "1")
        for later in steps[start + 1 :]:
            if later.opname == "IMPORT_FROM":
                attributes += (later.argval,)
            elif later.opname.startswith("STORE"):
                yield Import(later.argval, step.argval, names, level, attributes)
                attributes, left = (), left - 1
                if not left:
                    break


def summarize(code: types.CodeType) -> Summary:
    return _summarize(code, id(code))


@functools.lru_cache(maxsize=4096)
def _summarize(code: types.CodeType, address: int) -> Summary:
    """The address is there since code objects that are equal may still differ in what counts."""
    steps = list(steps_of(code))
    uses, imports = list(_uses(steps)), list(_imports(steps))
    facts, returned = facts_of(steps)
    facts.update((Role.NAMED, name) for name in code.co_names)
    environment, modules = frozenset(_environment(steps)), frozenset(_modules(steps))
    for inner in (summarize(each) for each in code.co_consts if isinstance(each, types.CodeType)):
        uses += inner.uses
        imports += inner.imports
        facts |= inner.facts | inner.returned
        environment |= inner.environment
        modules |= inner.modules
    parts = (
        (code.co_code, getattr(code, "co_exceptiontable", b""), code.co_consts),
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags),
        (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
    )
    digest = caching.digest(_text_of(parts))
    unique = tuple(dict.fromkeys(uses))
    return Summary(digest, unique, tuple(imports), facts, returned, environment, modules)


def is_plain_tally(value: Any, attributes: tuple[str, ...]) -> bool:
    """Whether the attributes lead to something whose `+=` or `append` runs no user's code."""
    for name in attributes:
        if type(value) in _TALLIES:
            return True
        value = getattr(value, "__dict__", {}).get(name, getattr(type(value), name, None))
    return type(value) in _TALLIES


def tallies_of(method: types.FunctionType, instance: object) -> list[str]:
    """The attributes of `self` that a method adds to, and that nothing which it calls reads."""
    added: set[str] = set()
    read: set[str] = set()
    cls, pending = type(instance), [method]
    while pending:
        code = pending.pop().__code__
        if "__class__" in code.co_freevars:  # It calls `super()`.
            return []
        for use in summarize(code).uses:
            if use.is_global or (use.name,) != code.co_varnames[:1]:
                continue
            if not use.attributes or use.attributes[0] == "__dict__":
                return []
            name = use.attributes[0]
            member = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
            member = getattr(member, "fget", None) or getattr(member, "__wrapped__", member)
            if isinstance(member, types.FunctionType):
                pending += [] if name in read else [member]
                read.add(name)
            elif hasattr(member, "__get__") and not isinstance(member, types.MemberDescriptorType):
                return []
            else:
                is_tally = use.is_tally and is_plain_tally(instance, use.attributes[:1])
                (added if is_tally else read).add(name)
    return sorted(added - read)
