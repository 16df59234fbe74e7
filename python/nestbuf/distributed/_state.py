"""All that a load changes in the caller's state, apart from the elements of its tensors.

The changes are only collected while the load can still fail, and are made together at its end.
"""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import torch
from torch.distributed.tensor import DTensor

from .._checkpoint.containers import give_factories
from .._checkpoint.restoring import restore_part
from .._errors import UsageError
from .._trees.attributes import caches_of, forget, read_slots, slots_of
from .._values import stand_ins
from .._values.saved_classes import lacks_functions
from . import _internals, _tensors
from ._saved import ABSENT, Node, Saved, by_step, has_entries
from ._storage import Steps, at, name_of


def containers_in(state: Any) -> Iterator[Any]:
    pending, seen = [state], set()
    while pending:
        node = pending.pop()
        if isinstance(node, Mapping | list | tuple) and id(node) not in seen:
            seen.add(id(node))
            yield node
            pending += node.values() if isinstance(node, Mapping) else node


def attributes_of(mapping: Any) -> dict[str, Any]:
    own = getattr(mapping, "__dict__", {}) if type(mapping) is not dict else {}
    slots = read_slots(mapping, slots_of(type(mapping)))
    slots.pop("default_factory", None)  # A defaultdict keeps its own.
    return slots if own is mapping else own | slots


def check_meta_tensors(call: _internals.Call) -> None:
    """The planner replaces them in a state dict, if it has a process group to take a device from.

    A module would then copy the new tensors into its own, which hold nothing.
    """
    for key, value in call.state.items():
        if torch.distributed.is_initialized() and not isinstance(call.given[key], torch.nn.Module):
            continue
        for container in containers_in([value]):
            items = container.values() if isinstance(container, Mapping) else container
            if any(isinstance(item, torch.Tensor) and item.is_meta for item in items):
                raise UsageError(
                    f"at {key}: a tensor on meta has no memory to load into: "
                    "call the module's to_empty first"
                )


class Snapshot:
    """Setting up a load planner replaces a state's lists and tuples, and its objects by None."""

    def __init__(self, state: Any) -> None:
        self._items = [(c, list(c.items())) for c in containers_in(state) if isinstance(c, dict)]

    def put_back(self) -> None:
        for mapping, items in self._items:
            for key, item in items:
                if mapping.get(key, ABSENT) is not item:
                    mapping[key] = item


class Places:
    """Finds entries in a state by their steps, without changing it."""

    def __init__(self, state: Any) -> None:
        self._state = state
        self._keys: dict[int, dict[str, Any]] = {}

    def _key(self, node: Any, step: str | int) -> Any:
        if not isinstance(node, Mapping):
            return step
        if id(node) not in self._keys:
            self._keys[id(node)] = {str(key): key for key in node}
        return self._keys[id(node)][str(step)]

    def find(self, steps: Steps) -> tuple[Any, Any] | None:
        """The container and the key."""
        node = self._state
        try:
            for step in steps[:-1]:
                node = node[self._key(node, step)]
            return node, self._key(node, steps[-1])
        except (LookupError, TypeError):
            return None

    def has_text_keys(self, steps: Steps) -> bool:
        """Whether the steps of an entry that was found are its real keys."""
        places = (self.find(steps[: depth + 1]) for depth in range(len(steps)))
        return all(place and place[1] == step for place, step in zip(places, steps, strict=True))


def _parameters_of(mapping: Any) -> set[str] | None:
    """If this is an optimizer's state dict, the steps that its `state` may have."""
    groups = mapping.get("param_groups") if isinstance(mapping, Mapping) else None
    if not isinstance(groups, list) or not isinstance(mapping.get("state"), Mapping):
        return None
    return {str(p) for g in groups if isinstance(g, Mapping) for p in g.get("params") or ()}


def _reorder(mapping: OrderedDict[Any, Any], steps: list[str | int]) -> None:
    places = {step: place for place, step in enumerate(steps)}
    for key in sorted(mapping, key=lambda key: places.get(str(key), len(places))):
        mapping.move_to_end(key)


def _set_attributes(mapping: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        if value is not ABSENT:
            object.__setattr__(mapping, name, value)
        elif name in mapping:  # It mirrors an item.
            object.__setattr__(mapping, name, mapping[name])


class Changes:
    def __init__(self, saved: Saved, call: _internals.Call) -> None:
        self._saved, self._call = saved, call
        self._changes: list[Callable[[], Any]] = []

    def make(self) -> None:
        for change in self._changes:
            change()

    def later(self, change: Callable[..., Any], *arguments: Any) -> None:
        self._changes.append(functools.partial(change, *arguments))

    def put(self, container: Any, key: Any, value: Any, steps: Steps) -> None:
        if not isinstance(container, MutableMapping | list):
            raise UsageError(
                f"at {name_of(steps)}: a {type(container).__name__} cannot take the saved value: "
                "load into a dict"
            )
        self.later(container.__setitem__, key, value)

    @functools.cached_property
    def _sharded(self) -> dict[torch.Size, list[Any]]:
        """The `DTensor`s that may be an optimizer's parameters, by their shape."""
        optimizers = (o for o in self._call.given.values() if isinstance(o, torch.optim.Optimizer))
        found: dict[torch.Size, list[Any]] = {}
        for container in containers_in([self._call.state, *(o.param_groups for o in optimizers)]):
            for item in container.values() if isinstance(container, Mapping) else container:
                if isinstance(item, DTensor):
                    found.setdefault(item.shape, []).append(item)
        return found

    def _like_its_parameter(self, node: Node) -> Any:
        """An optimizer's tensor, split as the parameters of its shape are. None if they are not."""
        spec = node.tensor_spec()
        if spec is None or not spec[1] or spec[1] not in self._sharded:
            return None
        first, *others = self._sharded[spec[1]]
        if any(
            (o.device_mesh, o.placements) != (first.device_mesh, first.placements) for o in others
        ):
            raise UsageError(
                f"at {node.name}: the optimizer has no state yet, and parameters of this shape are "
                "split in several ways: load into what get_state_dict returns"
            )
        tensor: Any = torch.empty_like(first, dtype=spec[0], requires_grad=False)
        if first.device_mesh.get_coordinate() is not None:
            chunk = _internals.local_chunk(tensor)
            box = _tensors.Box(node, spec[0], chunk.offsets, chunk.sizes)
            tensor.to_local().copy_(_tensors.read(self._saved, [box])[0])
        return tensor

    def fresh(self, node: Node, in_optimizer: bool = False) -> Any:
        """All that is saved here, in new memory. `ABSENT` if it is all other ranks'."""
        saved, is_split = self._saved, in_optimizer and bool(self._sharded)
        if node.path is not None and (is_split or saved.is_uneven(node)) and has_entries(node.part):
            inner = {c.stored_key: self.fresh(c.node, in_optimizer) for c in saved.children(node)}
            mine = {key: item for key, item in inner.items() if item is not ABSENT}
            return saved.join(node, mine) if mine or not inner else ABSENT
        if saved.is_others(node.name):
            return ABSENT
        saved.note_use(node.name)
        node = saved.own(node)
        tensor = self._like_its_parameter(node) if is_split else None
        return node.part.load(saved.loader, False) if tensor is None else tensor

    def value(self, node: Node, old: Any) -> Any:
        """For an entry that the state asks for, in place of `old`. `ABSENT` leaves it as it is."""
        if node.path is not None and has_entries(node.part):
            return self._saved.with_classes(self.fresh(node), node)
        self._saved.note_use(node.name)
        value = self._saved.with_classes(node.part.load(self._saved.loader, False), node)
        if type(old) is type(value) and lacks_functions(value):
            with at(node.name):
                return restore_part(node.part, old, self._saved.loader).state
        return value

    def complete(self, state: Any) -> None:
        """Adds what DCP does not ask for: the attributes and the order of mappings, what goes into
        empty ones, and whatever an optimizer lacks."""
        pending: list[tuple[Node, Any, bool, set[str] | None]]
        pending = [(self._saved.root, state, False, None)]
        while pending:
            node, live, in_optimizer, wanted = pending.pop()
            kind = "dict" if isinstance(live, Mapping) else "list" if isinstance(live, list) else ""
            if node.part.kind != kind or not has_entries(node.part):
                continue
            children, items = list(self._saved.children(node)), by_step(live)
            parameters = _parameters_of(live)
            if kind == "dict" and not live and node.steps and not in_optimizer:
                self._fill(node, live)
            for key, _, child in children:
                step = child.steps[-1]
                if step in items:
                    is_inside = in_optimizer or parameters is not None
                    only = parameters if step == "state" else None
                    pending.append((child, items[step], is_inside, only))
                elif kind == "dict" and in_optimizer and (wanted is None or step in wanted):
                    self._add(live, key, self.fresh(child, True), child)
            mapping = self._call.given if live is self._call.state else live
            if kind == "dict" and type(mapping) is not dict:
                self.later(forget, mapping, caches_of(type(mapping)))
                self._take_attributes(node, mapping, [child.stored_key for child in children])
                if isinstance(mapping, OrderedDict):
                    self.later(_reorder, mapping, [child.node.steps[-1] for child in children])

    def _add(self, mapping: Any, key: Any, value: Any, node: Node) -> None:
        if value is not ABSENT:
            self._saved.with_classes([key, value], node)
            self.put(mapping, key, value, node.steps)

    def _fill(self, node: Node, mapping: Any) -> None:
        whole = self.fresh(node)  # At once, so that tied tensors stay tied.
        if whole is ABSENT:
            return
        give_factories(whole, mapping)
        for key, value in whole.items():
            self._add(mapping, key, value, node)

    def _take_attributes(self, node: Node, mapping: Any, stored_keys: list[Any]) -> None:
        """A step that has none, as those of release 0.1, leaves the mapping's own."""
        static = node.part.static(self._saved.loader)
        if (static[1] if node.part.type_name.startswith("keyed[") else static) is None:
            return
        model = self._saved.join(node, dict.fromkeys(stored_keys, ABSENT))
        if stand_ins.is_stand_in(type(model)):
            self._saved.with_classes(model, node)
        # A function is not stored, so the mapping keeps its own.
        attributes = {
            name: self._saved.with_classes(value, node)
            for name, value in attributes_of(model).items()
            if not lacks_functions(value)
        }
        has_room = hasattr(mapping, "__dict__")
        if missing := [
            name for name in attributes if not (has_room or hasattr(type(mapping), name))
        ]:
            raise UsageError(
                f"at {node.name}: a {type(mapping).__name__} cannot take the attributes {missing}"
            )
        self.later(_set_attributes, mapping, attributes)
