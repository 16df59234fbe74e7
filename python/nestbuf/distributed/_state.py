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

from .._checkpoint import containers, in_place
from .._checkpoint.restoring import restore_part
from .._errors import StructureError, UsageError
from .._frameworks import framework_of
from .._trees.attributes import caches_of, forget, read_slots, slots_of
from .._values import encoding
from .._values.saved_classes import lacks_functions
from . import _internals, _tensors
from ._saved import ABSENT, Child, Node, Saved, by_step, has_entries
from ._storage import Steps, at, is_flattened, name_of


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


def _holds_tensors(live: Any) -> bool:
    groups = (c.values() if isinstance(c, Mapping) else c for c in containers_in(live))
    return any(isinstance(item, torch.Tensor) for items in groups for item in items)


def _has_form(value: Any) -> bool:
    """Whether it is an array, or a container whose static data says what its children mean."""
    rule = encoding.classify(type(value))
    if rule is None or rule.split is None:
        return framework_of(value) is not None
    return not containers.adopts(type(value)) and rule.split(value)[1] is not None


def _is_plain(value: Any) -> bool:
    """Whether it has nothing that the saved value must agree with."""
    return not any(map(_has_form, encoding.POLICY.leaves(value, _has_form)))


def _put_in_order(mapping: dict[Any, Any], children: list[Child]) -> None:
    keys = {str(key): key for key in mapping}
    for step in (child.node.steps[-1] for child in children):
        if step in keys:
            dict.__setitem__(mapping, keys[step], dict.pop(mapping, keys[step]))


def _rearrange(mapping: Any, rule: Any, static: Any, order: list[Any]) -> None:
    items = {key: mapping[key] for key in order}
    in_place.update_dict(mapping, rule.join(type(mapping), static, items))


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
        self._check_fit(node, old)
        if node.path is not None and has_entries(node.part):
            return self._saved.with_classes(self.fresh(node), node)
        self._saved.note_use(node.name)
        value = self._saved.with_classes(node.part.load(self._saved.loader, False), node)
        if type(old) is type(value) and lacks_functions(value):
            with at(node.name):
                return restore_part(node.part, old, self._saved.loader).state
        return value

    def _check_fit(self, node: Node, old: Any) -> None:
        """The rules of `restore` hold for all of `old` but its plain parts, which are replaced."""
        if _is_plain(old):
            return
        with at(node.name):
            parts, structure = encoding.TEMPLATE.flatten(old, _is_plain)
            plain = {p for p, x in zip(structure.paths(), parts, strict=True) if _is_plain(x)}
            report = restore_part(node.part, old, self._saved.loader, dry_run=True).report
        faults = report.mismatched + [(path, "it was not saved") for path in report.missing]
        faults += [(path, "the state lacks it") for path in report.unexpected]
        for path, reason in faults:
            if not any(path[:depth] in plain for depth in range(len(path) + 1)):
                raise StructureError(
                    f"at {'.'.join(map(str, (*node.steps, *path)))}: {reason}. To take "
                    f"{node.name} as it was saved, put None in its place"
                )

    def complete(self, state: Any) -> None:
        """Adds what DCP does not ask for: the attributes and the order of mappings, what goes into
        empty ones, and whatever an optimizer or a container without tensors lacks."""
        pending: list[tuple[Node, Any, bool, set[str] | None]]
        pending = [(self._saved.root, state, False, None)]
        while pending:
            node, live, in_optimizer, wanted = pending.pop()
            kind = "dict" if isinstance(live, Mapping) else "list" if isinstance(live, list) else ""
            if node.part.kind != kind or not has_entries(node.part):
                continue
            children, items = list(self._saved.children(node)), by_step(live)
            parameters = _parameters_of(live)
            lacking = []
            for child in children:
                step = child.node.steps[-1]
                if step in items:
                    is_inside = in_optimizer or parameters is not None
                    only = parameters if step == "state" else None
                    pending.append((child.node, items[step], is_inside, only))
                elif wanted is None or step in wanted:
                    lacking.append(child)
            added = self._additions(node, live, lacking, in_optimizer) if lacking else {}
            if isinstance(live, list):
                if added:
                    self.later(live.__setitem__, slice(len(live), None), list(added.values()))
                continue
            containers.give_factories(added, live)
            for key, value in added.items():
                self.put(live, key, value, (*node.steps, str(key)))
            if added and isinstance(live, dict) and not isinstance(live, OrderedDict):
                self.later(_put_in_order, live, children)
            mapping = self._call.given if live is self._call.state else live
            if type(mapping) is not dict:
                self._adopt(node, mapping, added, [child.stored_key for child in children])

    def _additions(
        self, node: Node, live: Any, lacking: list[Child], in_optimizer: bool
    ) -> dict[Any, Any]:
        """What a container takes of the saved items that it lacks.

        The root, and a mapping of tensors, say which entries the caller wants. A list of tensors
        must have room for all. Any other container is one value, such as a scheduler's milestones,
        and a part of it would be wrong.
        """
        is_mapping = isinstance(live, Mapping)
        if is_mapping and node.steps and not live and not in_optimizer:
            whole = self.fresh(node)  # At once, so that tied tensors stay tied.
            found = {} if whole is ABSENT else dict(whole.items())
        elif (is_mapping and in_optimizer) or (
            node.steps and not _holds_tensors(live) and not self._saved.holds_tensors(node)
        ):
            found = {child.key: self.fresh(child.node, in_optimizer) for child in lacking}
        else:
            if not is_mapping and is_flattened(live):  # Any other list is replaced as one value.
                self._refuse_short_list(node, live, lacking)
            return {}
        added = {key: value for key, value in found.items() if value is not ABSENT}
        self._saved.with_classes(list(added.items()), node)
        return added

    def _refuse_short_list(self, node: Node, live: list[Any], lacking: list[Child]) -> None:
        """Items that only other ranks have saved do not count."""
        is_allowed = getattr(self._call.planner, "allow_partial_load", False)
        if not is_allowed and any(self._saved.is_own(child.node) for child in lacking):
            raise StructureError(
                f"at {node.name}: the saved list has {node.part.size} items, but the state's has "
                f"{len(live)}. To take the list as it was saved, put None in its place"
            )

    def _adopt(self, node: Node, mapping: Any, added: dict[Any, Any], keys: list[Any]) -> None:
        """Gives a mapping the attributes and the order that `restore` would."""
        cls, part = type(mapping), node.part
        self.later(forget, mapping, caches_of(cls))
        rule: Any = encoding.classify(cls)
        if rule is None or rule.kind != "dict" or rule.split is None:
            return
        items, own = rule.split(mapping)
        if not containers.adopts(cls):
            # Its items are DCP's to check, and None fits whatever was saved.
            if part.type_name:
                self._check_fit(node, rule.join(cls, own, dict.fromkeys(keys)))
            return
        if not isinstance(mapping, dict):
            return
        saved = part.static(self._saved.loader)
        with at(node.name):
            grown = rule.join(cls, own, {**items, **added})
            # DCP may have made a plain dict of what was saved, so the order of any dict counts.
            new = containers.adopt(grown, part.type_name, saved, keys, True, renamed=False)
        items, static = rule.split(new)
        self._saved.with_classes(static, node)
        self.later(_rearrange, mapping, rule, static, list(items))
