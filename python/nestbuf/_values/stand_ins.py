"""What a saved type comes back as when the loader was not given its class.

Each keeps the type's name and static data, so saving or hashing it again gives what the original
did. They are nodes to the tree functions.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from .._core import Rule
from .._errors import NotFoundError, UnsupportedError


class Text(str):
    """A leaf that is stored as text, such as a member of an enum."""

    type_name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return text, (self.type_name, str(self))


def text(type_name: str, value: str) -> Text:
    leaf = Text(value)
    leaf.type_name = type_name
    return leaf


class Member:
    """A member of an enum that was also a string or a number. It is equal to that value."""

    type_name: str
    stored: str
    table: str
    """The values of the other members, if it came from a message."""

    def __reduce__(self) -> tuple[Any, ...]:
        return member, (self.type_name, self.stored, type(self).__bases__[1](self), self.table)


_MEMBERS = {base: type(base.__name__, (Member, base), {}) for base in (str, int, float, bytes)}


def member(type_name: str, stored: str, value: Any, table: str) -> Member:
    leaf: Member = _MEMBERS[type(value)](value)
    leaf.type_name, leaf.stored, leaf.table = type_name, stored, table
    return leaf


def unsaved_factory() -> Any:
    """The `default_factory` of a defaultdict whose own was a function."""
    raise NotFoundError(
        "the key is missing, and this defaultdict's factory was a function, which is not saved: "
        "load it with a template (like=), or set its default_factory"
    )


class _Container:
    __nestbuf_rule__: ClassVar[Rule]
    _form: ClassVar[tuple[Any, ...]]
    _children: Callable[[], Any]
    _static: Any = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._children()!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild, (self._form, self._static, self._children())


class _List(_Container, list[Any]):
    def _children(self) -> Any:
        return list(self)


class _Tuple(_Container, tuple[Any, ...]):
    def _children(self) -> Any:
        return tuple(self)


class _Dict(_Container, dict[Any, Any]):
    def _children(self) -> Any:
        return dict(self)


class _Record(_Dict):
    """Its fields are both items and attributes."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in self:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        return self[name]

    def __iter__(self) -> Iterator[Any]:
        # A dict would give its keys to code that unpacks a namedtuple.
        raise TypeError(
            f"this {type(self).__name__} was loaded without its class, so it is not iterable: "
            "use .keys() or .values(), or pass the class in types="
        )

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


class _Composite(_Container):
    def __init__(self, components: Any) -> None:
        self.components = components

    def _children(self) -> Any:
        return self.components


_BASES = {"list": _List, "tuple": _Tuple, "dict": _Dict, "record": _Record, "composite": _Composite}


@functools.lru_cache(maxsize=1024)
def container_class(kind: str, name: str, ordered: bool, fields: tuple[str, ...] | None) -> Any:
    def split(node: Any) -> tuple[Any, Any]:
        if fields is None:
            return node._children(), node._static
        if node.keys() != set(fields):
            raise UnsupportedError(f"the fields of this {name} have changed: make it a dict")
        return tuple(node[field] for field in fields), node._static

    def join(cls: Any, static: Any, children: Any) -> Any:
        node = cls(children if fields is None else zip(fields, children, strict=True))
        vars(node)["_static"] = static
        return node

    rule = Rule(kind, name, fields=fields or (), ordered=ordered, split=split, join=join)
    shown = "".join(letter if letter.isprintable() else "?" for letter in name) or kind
    members = {"__nestbuf_rule__": rule, "_form": (kind, name, ordered, fields)}
    return type(shown, (_BASES[kind],), members)


def is_stand_in(cls: type) -> bool:
    return issubclass(cls, Text | Member | _Container)


def rebuild(form: tuple[Any, ...], static: Any, children: Any) -> Any:
    node = container_class(*form)(children)
    vars(node)["_static"] = static
    return node
