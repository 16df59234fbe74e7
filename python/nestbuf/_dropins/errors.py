"""The drop-ins' exceptions. Callers match on their exact classes, and on phrases in them."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._core import Policy, dropins
from .._errors import LimitError, NotFoundError
from .policies import DATA, EXPANDED, NEST, TREE, composite_spec, unwrapped

MISMATCHING_TYPES = (
    "The two structures don't have the same sequence type. Input structure has type "
    "{input_type}, while shallow structure has type {shallow_type}."
)
MISMATCHING_LENGTHS = (
    "The two structures don't have the same sequence length. Input structure has length "
    "{input_length}, while shallow structure has length {shallow_length}."
)
INPUT_SMALLER = (
    "The input_tree has fewer items than the shallow_tree. Input structure has length "
    "{input_size}, while shallow structure has length {shallow_size}."
)
INVALID_KEYS = (
    "The shallow_tree's keys are not a subset of the input_tree's keys. The shallow_tree has the "
    "following keys that are not in the input_tree: {}."
)
INPUT_IS_LEAF = (
    "If shallow structure is a sequence, input must also be a sequence. Input has type: {}."
)


class Fault(NamedTuple):
    """The first place at which `dropins.pair` found that two structures differ, and why."""

    reason: str
    path: tuple[Any, ...]
    positions: list[int]
    second: Any
    missing_key: Any

    def first(self, policy: Policy, root: Any) -> Any:
        """What the first structure has at the place of the fault."""
        for position in self.positions:
            items = dropins.items(policy, root) or []
            if position >= len(items):
                raise RuntimeError("the structure changed while it was being compared")
            root = items[position][1]
        return root

    def error(self, cls: type[Exception], message: str) -> Exception:
        """The place goes in a note, since callers compare whole messages."""
        error = cls(message)
        error.__dict__["__notes__"] = [f"At path: {brief(self.path)}"]
        return error


def size_fault(policy: Policy, structure: Any) -> LimitError | None:
    """The error for a structure that has too many leaves or containers, whatever else is wrong."""
    try:
        policy.leaves(structure)
    except Exception as error:
        if type(error) is LimitError:
            return error
    return None


def brief(value: object, limit: int = 500) -> str:
    if size_fault(NEST, value):
        return f"a {type(value).__name__} that is too large to show"
    text = str(value)
    return text if len(text) <= limit else text[:limit] + "..."


def _typed(value: object) -> str:
    return f"type={type(value).__name__} str={brief(value)}"


def _keys(policy: Policy, node: Any) -> list[Any]:
    return [key for key, _ in dropins.items(policy, node) or []]


def _absent_keys(policy: Policy, holder: Any, other: Any) -> list[Any]:
    present = set(_keys(policy, other))
    return [key for key in _keys(policy, holder) if key not in present]


class _Dot:
    def __repr__(self) -> str:
        return "."


def _outline(policy: Policy, structure: Any) -> str:
    leaves, descriptor = policy.flatten(structure)
    try:
        return brief(descriptor.unflatten([_Dot()] * len(leaves)))
    except Exception:  # A constructor that checks its arguments must not hide the mismatch.
        return f"a {type(structure).__name__} with {len(leaves)} leaves"


def _incompatible(a: Any, b: Any) -> str:
    specs = f"{brief(composite_spec(a))} vs. {brief(composite_spec(b))}"
    return f"Incompatible CompositeTensor TypeSpecs: {specs}"


def _cause(policy: Policy, reason: str, a: Any, b: Any) -> str:
    if reason == "leaf":
        node, leaf = (a, b) if dropins.is_node(policy, a) else (b, a)
        return (
            f'Substructure "{_typed(node)}" is a sequence, '
            f'while substructure "{_typed(leaf)}" is not'
        )
    if reason == "type":
        return (
            f"The two structures don't have the same sequence type. First structure {_typed(a)} "
            f"has type {type(a).__name__}, while second structure {_typed(b)} has type "
            f"{type(b).__name__}"
        )
    if reason == "keys":
        return (
            "The two dictionaries don't have the same set of keys. "
            f"First structure has keys {_typed(list(a))}, "
            f"while second structure has keys {_typed(list(b))}. "
            f"Only the first has {brief(_absent_keys(policy, a, b))}, "
            f"and only the second has {brief(_absent_keys(policy, b, a))}"
        )
    if reason == "length":
        return (
            "The two structures don't have the same number of elements. "
            f"First structure: {_typed(a)}. Second structure: {_typed(b)}"
        )
    return _incompatible(a, b)


def not_same(policy: Policy, first: Any, second: Any, fault: Fault) -> Exception:
    message = (
        "The two structures don't have the same nested structure.\n\n"
        f"First structure: {_typed(first)}\n\nSecond structure: {_typed(second)}\n\n"
        "More specifically: "
        + _cause(policy, fault.reason, fault.first(policy, first), fault.second)
    )
    if policy is not DATA:
        drawn = NEST if policy is EXPANDED else policy
        message += (
            f"\nEntire first structure:\n{_outline(drawn, first)}"
            f"\nEntire second structure:\n{_outline(drawn, second)}"
        )
    return fault.error(TypeError if fault.reason == "type" else ValueError, message)


def not_shallow(
    policy: Policy, check: dropins.Check, shallow: Any, fault: Fault, name_path: bool = False
) -> Exception:
    a, b = fault.first(policy, shallow), fault.second

    def type_of(value: Any) -> object:
        return repr(type(value).__name__) if policy is DATA else type(value)

    if fault.reason == "leaf":
        message = INPUT_IS_LEAF.format(type_of(b))
        if name_path:
            message = message.replace("Input has", f"Input at path: {list(fault.path)} has", 1)
        return fault.error(TypeError, message)
    if fault.reason == "type":
        shallow_type = type_of(unwrapped(a) if policy is TREE else a)
        message = MISMATCHING_TYPES.format(input_type=type_of(b), shallow_type=shallow_type)
        return fault.error(TypeError, message)
    if fault.reason == "length":
        message = MISMATCHING_LENGTHS.format(
            input_length=len(_keys(policy, b)), shallow_length=len(_keys(policy, a))
        )
        return fault.error(ValueError, message)
    if fault.reason == "composite":
        return fault.error(ValueError, _incompatible(a, b))
    return _missing_keys(policy, check, a, fault)


def _missing_keys(policy: Policy, check: dropins.Check, shallow: Any, fault: Fault) -> Exception:
    if check is dropins.Check.DATA_SHALLOW:
        message = (
            "The two structures don't have the same keys. Input structure has keys "
            f"{brief(list(fault.second))}, while shallow structure has keys {brief(list(shallow))}."
        )
    elif check is dropins.Check.TREE_PATHS:
        message = f"Could not find key '{brief(fault.missing_key)}' in one of the inputs."
    elif check is dropins.Check.TREE_SHALLOW:
        message = INVALID_KEYS.format(brief([fault.missing_key]))
    else:
        absent = _absent_keys(policy, shallow, fault.second) or _keys(policy, shallow)
        message = INVALID_KEYS.format(brief(absent))
    # TensorFlow raises KeyError when it fetches a missing key, and `NotFoundError` is a KeyError.
    fetching = check is dropins.Check.SHALLOW_BY_KEY
    return fault.error(NotFoundError if fetching else ValueError, message)


def flat_is_leaf(flat: Any) -> TypeError:
    return TypeError(
        f"Attempted to pack value:\n  {brief(flat, 100)}\ninto a structure, but found incompatible "
        f"type `{type(flat)}` instead: flat_sequence must be a sequence."
    )


def wrong_count(policy: Policy, structure: Any, leaves: int, flat: Any) -> ValueError:
    if not dropins.is_node(policy, structure):
        relation = ">" if len(flat) > 1 else "<"
        return ValueError(
            f"Structure is a scalar but len(flat_sequence) == {len(flat)} {relation} 1. The target "
            f"structure is of type `{type(structure)}`\n  {brief(structure, 100)}\nHowever the "
            f"input is a sequence ({type(flat)}) of length {len(flat)}.\n  {brief(flat, 100)}\n"
            "nest cannot guarantee that it is safe to map one to the other."
        )
    has, given = ("elements", "elements") if policy in (DATA, TREE) else ("atoms", "items")
    return ValueError(
        f"Could not pack sequence. Structure had {leaves} {has}, but flat_sequence had "
        f"{len(flat)} {given}.  Structure: {brief(structure)}, flat_sequence: {brief(flat)}."
    )


def bad_map_call(func: object, count: int, keywords: dict[str, Any], valid: str) -> Exception:
    if not callable(func):
        return TypeError(f"func must be callable, got: {brief(func)}")
    if count == 0:
        return ValueError("Must provide at least one structure")
    return ValueError(f"Only valid keyword arguments are {valid}, not: `{'`, `'.join(keywords)}`")
