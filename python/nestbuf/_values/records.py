"""Records in files and digests, where undeclared attributes count as further fields."""

from __future__ import annotations

import copy
import dataclasses
import dis
import functools
import itertools
from collections.abc import Callable, Collection
from types import FunctionType
from typing import Any

from .. import _core
from .._core import Rule
from .._errors import StructureError, UnsupportedError
from .._trees import attributes
from .._trees.records import Record


def _with_attributes(
    record: Record, prepare: Callable[[Any], Any] | None, names: tuple[str, ...]
) -> Rule:
    fields = (*record.children, *names)

    def split(node: Any) -> tuple[Any, Any]:
        values = node if record.is_tuple else [getattr(node, field) for field in record.children]
        undeclared = record.undeclared(node) if names else {}
        children = (*values, *(undeclared[name] for name in names))
        return children if prepare is None else prepare(children), record.static_data(node)

    def join(cls: type, static: Any, children: tuple[Any, ...]) -> Any:
        values = dict(zip(fields, children, strict=True))
        undeclared = {name: values.pop(name) for name in names}
        return record.build_saved(cls, values | (static or {}), undeclared)

    return Rule(
        "record",
        record.name,
        fields=fields,
        split=split,
        join=join,
        match_static=not record.is_tuple,
    )


def whole_rule(record: Record, prepare: Callable[[Any], Any] | None = None) -> Rule:
    """Chooses each object's fields: the declared ones, then its other attributes by name.

    `prepare` maps the tuple of their values to the children.
    """
    extended = functools.lru_cache(16)(functools.partial(_with_attributes, record, prepare))
    return Rule("record", choose=lambda node: extended(tuple(sorted(record.undeclared(node)))))


def _defaults(cls: Any) -> dict[str, Callable[[Any], Any]]:
    """For each field that has a default, a function from the unfinished record to that value."""
    if issubclass(cls, tuple):
        constants = dict(getattr(cls, "_field_defaults", {}))
        return {name: functools.partial(lambda v, _: v, value) for name, value in constants.items()}
    if hasattr(cls, "__attrs_attrs__"):
        import attr

        return {
            field.name: functools.partial(_attrs_default, field)
            for field in cls.__attrs_attrs__
            if field.default is not attr.NOTHING
        }
    return {
        field.name: functools.partial(_dataclass_default, field)
        for field in dataclasses.fields(cls)
        if not (field.default is field.default_factory is dataclasses.MISSING)
    }


def _dataclass_default(field: Any, record: Any) -> Any:
    return field.default_factory() if field.default is dataclasses.MISSING else field.default


def _attrs_default(field: Any, record: Any) -> Any:
    value, convert = field.default, field.converter
    if hasattr(value, "takes_self"):
        value = value.factory(record) if value.takes_self else value.factory()
    if hasattr(convert, "takes_field"):
        more = [record] * convert.takes_self + [field] * convert.takes_field
        return convert.converter(value, *more)
    return value if convert is None else convert(value)


def _set_after_init(cls: type) -> set[str]:
    """The attributes that `__post_init__`, and the methods that it names, assign to `self`."""
    found: set[str] = set()
    names = ["__post_init__", "__attrs_post_init__"]
    for name in names:
        for method in (vars(part).get(name) for part in cls.__mro__):
            if not isinstance(method, FunctionType):
                continue
            code = method.__code__
            names += (other for other in code.co_names if other not in names)
            for before, step in itertools.pairwise(dis.get_instructions(code)):
                # Newer Pythons load two variables in one step.
                loaded = before.argval[-1:] if type(before.argval) is tuple else (before.argval,)
                if not before.opname.startswith("LOAD_") or loaded != code.co_varnames[:1]:
                    continue
                is_name = step.opname == "LOAD_CONST" and type(step.argval) is str
                calls_setattr = not {"setattr", "__setattr__"}.isdisjoint(code.co_names)
                if step.opname == "STORE_ATTR" or (is_name and calls_setattr):
                    found.add(step.argval)
    return found


def _arguments(cls: Any) -> dict[str, str] | None:
    """The constructor's keyword for each field that it takes. None if it takes an `InitVar`."""
    if hasattr(cls, "__attrs_attrs__"):
        return {
            field.name: getattr(field, "alias", None) or field.name.lstrip("_")
            for field in cls.__attrs_attrs__
            if field.init
        }
    hook = getattr(getattr(cls, "__post_init__", None), "__code__", None)
    if hook is None or hook.co_argcount > 1 or not dataclasses.is_dataclass(cls):
        return None
    return {field.name: field.name for field in dataclasses.fields(cls) if field.init}


def _differ(a: Any, b: Any) -> bool:
    """False where they are no data, such as two locks."""
    try:
        return not _core.hashing.equal(a, b, False, "content")
    except UnsupportedError:
        return False


class Builder:
    """Makes objects of a class from saved records, which an older version of it may have written.

    A field that was not saved gets its default. What `__post_init__` sets and was not saved is
    taken from a second object, which the constructor makes from copies of the values.
    """

    def __init__(self, cls: type, record: Record) -> None:
        self._cls, self._record = cls, record
        self._fields = (*record.children, *record.static)
        self._defaults = _defaults(cls)
        self._arguments = _arguments(cls)
        self._assigned = _set_after_init(cls)
        self._derived = set() if self._arguments is None else self._assigned - {*self._arguments}
        self._derived -= record.declared - {*self._fields}

    def misfit(self, saved: Collection[str]) -> str | None:
        """Why a record with these children cannot be built, if it cannot."""
        name, declared = self._record.name, self._record.declared
        gained = [field for field in self._record.children if field not in saved]
        lost = [field for field in saved if field not in declared and field not in self._assigned]
        if lost and gained:
            return (
                f"{name} has no field {lost[0]!r:.100}, and its field {gained[0]!r} was not saved: "
                "use restore with renames="
            )
        # Undeclared attributes are saved after all of the fields.
        last = max((nth for nth, field in enumerate(saved) if field in declared), default=0)
        if lost and (not self._record.is_open or lost[0] in list(saved)[:last]):
            return f"{name} has no field {lost[0]!r:.100}: use restore with allow_unexpected=True"
        return None

    def __call__(self, static: Any, children: dict[str, Any]) -> Any:
        if static is not None and not (type(static) is dict and set(map(type, static)) <= {str}):
            raise StructureError(f"the saved static data is not that of a {self._record.name}")
        undeclared = children | (static or {})
        fields = {name: undeclared.pop(name) for name in self._fields if name in undeclared}
        derived = self._derived - fields.keys() - undeclared.keys()
        for name in self._fields:
            if name in fields or name in derived:
                continue
            if name not in self._defaults:
                raise StructureError(
                    f"the field {name!r} of {self._record.name} was not saved and has no default"
                )
            so_far = None if self._record.is_tuple else self._record.build(self._cls, fields, {})
            fields[name] = self._defaults[name](so_far)
        node = self._record.build_saved(self._cls, fields, undeclared)
        if derived:
            attributes.write(node, self._derive(derived, fields))
        return node

    def _derive(self, names: set[str], fields: dict[str, Any]) -> dict[str, Any]:
        made = self._construct(names, fields)
        changed = [name for name in self._arguments or () if _differ(made.get(name), fields[name])]
        # The saved values have been changed so once already, and nothing may follow a second time.
        again = self._construct(names, fields | made) if changed else made
        for name in sorted(names):
            if changed and _differ(made.get(name), again.get(name)):
                raise StructureError(
                    f"{name!r} of {self._record.name} was not saved, and the constructor would "
                    f"make it from a {changed[0]!r} that it has changed a second time: load "
                    "without the class, and make the object from the saved fields"
                )
        return {name: made[name] for name in sorted(names) if name in made}

    def _construct(self, names: set[str], fields: dict[str, Any]) -> dict[str, Any]:
        """The fields and attributes of an object that is made from copies of `fields`."""
        given = {keyword: fields[name] for name, keyword in (self._arguments or {}).items()}
        try:
            other = self._cls(**copy.deepcopy(given))
        except Exception as error:
            raise StructureError(
                f"{min(names)!r} of {self._record.name} was not saved, "
                f"and the constructor cannot make it: {error!r:.200}"
            ) from error
        return self._record.undeclared(other) | attributes.read_slots(other, self._fields)
