"""Members of enums. A member is stored by its name, and the note on its leaf has its value."""

from __future__ import annotations

import contextlib
import enum
import functools
import sys
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from .._annotations import annotations_of
from .._errors import CorruptError, UnsupportedError
from .._frameworks.type_rows import Leaf, Stored
from . import notes, stand_ins

_MAX_NOTE_BYTES = 1024
_UNSAVED = notes.write(value="?")
_PARSERS: dict[str, Any] = {"s": str, "i": int, "f": float, "b": bytes.fromhex}


def declared_by(cls: type) -> Iterator[type]:
    """The enums in the annotations of a class, as in `mode: Mode | None` or `list[Mode]`."""
    pending: list[Any] = []
    for base in cls.__mro__:
        scope = getattr(sys.modules.get(base.__module__), "__dict__", {})
        # One at a time, since a name may be defined only for a type checker.
        for name, annotation in annotations_of(base).items():
            field = types.SimpleNamespace(__annotations__={name: annotation})
            with contextlib.suppress(Exception):
                pending += typing.get_type_hints(field, scope, dict(vars(base))).values()
    while pending:
        hint = pending.pop()
        pending += typing.get_args(hint)
        if isinstance(hint, enum.EnumMeta):
            yield hint


def _value_text(member: object) -> str:
    """Empty for a member that is equal to nothing but itself."""
    if isinstance(member, str):
        return f"s:{str.__str__(member)}"
    if isinstance(member, int):
        return f"i:{int.__repr__(member)}" if member.bit_length() < 8 * _MAX_NOTE_BYTES else "?"
    if isinstance(member, float):
        return f"f:{float.__repr__(member)}"
    return f"b:{bytes.hex(member)}" if isinstance(member, bytes) else ""


def _or_unsaved(note: str) -> str:
    return note if len(note.encode(errors="surrogatepass")) <= _MAX_NOTE_BYTES else _UNSAVED


def _note(member: object) -> str:
    text = _value_text(member)
    return text and _or_unsaved(notes.write(value=text))


def _table(members: Mapping[str, object]) -> str:
    values = {f".{name}": _value_text(members[name]) for name in members if name.isidentifier()}
    return _or_unsaved(notes.write(value="?", **values))


@functools.lru_cache(maxsize=256)
def _table_of(cls: Any) -> str:
    if not issubclass(cls, str | int | float | bytes):
        return ""
    return notes.write(value="flags") if issubclass(cls, enum.Flag) else _table(cls.__members__)


def _member_name(type_name: str, stored: str) -> str:
    return stored.removeprefix(f"{type_name.removeprefix('enum[').removesuffix(']')}.")


def values_beside(member: Any) -> str:
    """For a field of a schema, which may hold any member: a note with all the values known."""
    if isinstance(member, stand_ins.Member):
        return member.table or _table({_member_name(member.type_name, member.stored): member})
    cls: Any = type(member)
    return _table_of(cls) if isinstance(member, enum.Enum) else ""


def _encode(member: enum.Enum) -> Stored:
    cls = type(member)
    if isinstance(member, enum.Flag):  # A combination of flags has no name of its own.
        which: object = int(member.value)
    elif cls.__members__.get(member._name_) is member:
        which = member._name_
    else:
        raise UnsupportedError(f"this member of {cls.__name__} has no name: pass its value")
    return Stored(f"{cls.__name__}.{which}", cls.__name__, note=_note(member))


def _decode(cls: Any, text: str, parameter: str) -> Any:
    which = text.removeprefix(f"{parameter}.")
    return cls(int(which)) if issubclass(cls, enum.Flag) else cls[which]


def _encode_stand_in(member: Any) -> Stored:
    return Stored(member.stored, name=member.type_name, note=_note(member))


def without_class(type_name: str, note: str, stored: Any) -> Any:
    """What stands for a member: its value if the member was equal to that, or else its name."""
    if type(stored) is not str:
        return stored
    entries, which = notes.read(note), _member_name(type_name, stored)
    text = entries.get(f".{which}") or entries.get("value", "")
    table = note if entries.get("value") in ("?", "flags") else ""
    text = f"i:{which}" if text == "flags" else text
    if text == "?":
        raise UnsupportedError(
            f"the value of {stored!r:.100} was not saved: pass its enum in types="
        )
    kind, _, value = text.partition(":")
    if kind not in _PARSERS:
        return stand_ins.text(type_name, stored)
    try:
        return stand_ins.member(type_name, stored, _PARSERS[kind](value), table)
    except ValueError:
        raise CorruptError(f"malformed: {text!r:.100} is no value of an enum") from None


LEAVES = (
    Leaf("enum", enum.Enum, _encode, _decode, subclasses=True),
    Leaf("", stand_ins.Member, _encode_stand_in, None, subclasses=True),
)
