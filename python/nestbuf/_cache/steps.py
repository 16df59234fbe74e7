"""A function's instructions, in one form for the versions of Python from 3.10 on."""

from __future__ import annotations

import dis
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

ARE_KNOWN = sys.version_info < (3, 15)
"""If not, code may read a variable, a module or the environment in a way that nothing here
recognizes. No key can then be trusted, so nothing is cached."""
HAS_NULL = sys.version_info >= (3, 11)
"""Whether a null goes with what is to be called. If not, only the call shows what that is."""
IS_NULL_LAST = sys.version_info >= (3, 13)
"""Whether that null is pushed after it, and not before."""
GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
VARIABLES = (*GLOBALS, "LOAD_FAST", "LOAD_DEREF")
ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")

_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))
_PREFIXES = ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL")
_SYNONYMS = {
    **dict.fromkeys(("LOAD_FAST_CHECK", "LOAD_FAST_BORROW", "LOAD_FAST_AND_CLEAR"), "LOAD_FAST"),
    **dict.fromkeys(("LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"), "LOAD_DEREF"),
    **dict.fromkeys(("CALL_FUNCTION", "CALL_METHOD"), "CALL"),
    "LOAD_SMALL_INT": "LOAD_CONST",
    "LOAD_SUPER_ATTR": "LOAD_ATTR",
}


class Step(NamedTuple):
    """The first six are as in `dis.Instruction`."""

    opname: str
    arg: int | None
    argval: Any
    argrepr: str
    offset: int
    is_jump_target: bool
    is_jump: bool
    effect: int
    """How much deeper it leaves the stack."""

    @property
    def is_text(self) -> bool:
        return self.opname == "LOAD_CONST" and isinstance(self.argval, str)


Steps: TypeAlias = list[Step]


def _name_of(raw: dis.Instruction) -> str:
    name = _SYNONYMS.get(raw.opname, raw.opname)
    if name == "LOAD_ATTR" and "NULL|self" in raw.argrepr:
        return "LOAD_METHOD"
    return "BINARY_SUBSCR" if (name, raw.argrepr) == ("BINARY_OP", "[]") else name


def steps_of(code: types.CodeType) -> Iterator[Step]:
    is_target, effect = False, 0
    for raw in dis.get_instructions(code):
        is_target |= raw.is_jump_target
        # From 3.14 on, `dis` counts the result that a return leaves on the caller's stack.
        effect += -1 if raw.opname == "RETURN_VALUE" else dis.stack_effect(raw.opcode, raw.arg)
        if raw.opname in _PREFIXES:
            continue
        value = code.co_consts[raw.arg or 0] if raw.opname == "KW_NAMES" else raw.argval
        is_jump = raw.opcode in _JUMPS
        step = Step(
            _name_of(raw), raw.arg, value, raw.argrepr, raw.offset, is_target, is_jump, effect
        )
        if raw.opname.count("_FAST") == 2:  # Two in one, such as `STORE_FAST_LOAD_FAST`.
            first = _on_local(step, raw.opname.startswith("LOAD"), value[0])
            second = _on_local(step, "FAST_STORE" not in raw.opname, value[1])
            yield from (first, second._replace(is_jump_target=False))
        else:
            yield step
        is_target, effect = False, 0


def _on_local(step: Step, is_load: bool, name: str) -> Step:
    opname, effect = ("LOAD_FAST", 1) if is_load else ("STORE_FAST", -1)
    return step._replace(opname=opname, argval=name, argrepr=name, effect=effect)
