"""PyTorch's live objects other than modules: optimizers, schedulers, loaders and generators."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

from . import torch_pairing
from .holders import Generator, Holder, Live, Path, Saved, Stage
from .torch_modules import Module
from .torch_pairing import Pairing, SavedGroup, Unknowable

_FACTORS = ("row_var", "col_var")
"""Adafactor's moments, which do not have the shape of their parameter."""


class _Optimizer(Holder):
    """`load_state_dict` checks little, so what it would take by mistake is refused here."""

    stage = Stage.OPTIMIZERS

    def __init__(self, live: Any) -> None:
        super().__init__(live)
        cls = type(live)
        self._is_stock = cls.__module__.startswith("torch.optim.") and cls.__name__ != "LBFGS"
        self._has_own_layout = False
        """Whether its state is not laid out as PyTorch's, as a wrapper's need not be."""
        self._blanks: set[int] = set()
        """The ids of the template's tensors that have no values."""
        self._refusal: str | None = None
        self._sources: list[int] = []
        """For each group, the saved one whose settings it takes."""
        self._numbers: dict[int, int | None] = {}
        """For each parameter's number, the one that it was saved under."""
        self._has_moved = False

    def _parameters(self) -> dict[Any, Any]:
        pairs = zip(self.before["param_groups"], self.live.param_groups, strict=True)
        return {
            number: parameter
            for packed, group in pairs
            for number, parameter in zip(packed["params"], group["params"], strict=True)
        }

    def _saved_groups(self, saved: Saved) -> list[SavedGroup] | None:
        """None if they are not laid out as PyTorch's."""
        groups, place, state = [], saved["param_groups"], saved["state"]
        for nth in range(len(place.names())):
            numbers, names = place[nth]["params"].scalars(), place[nth]["param_names"].scalars()
            if numbers is None or not all(type(each) is int for each in numbers):
                return None
            slots = [state[number] for number in numbers]
            has_state = [bool(each.names()) for each in slots]
            names = (names or []) if len(names or ()) == len(numbers) else None
            groups.append(SavedGroup(numbers, names, has_state, list(map(self._dims, slots))))
        return groups or None

    def _dims(self, slots: Saved) -> tuple[int, ...] | None:
        names = slots.names() if self._is_stock else []
        moments = (slots[name].dims for name in names if name not in ("step", *_FACTORS))
        return next(filter(None, moments), None)

    def _pair(self, saved: Saved) -> tuple[list[SavedGroup], Pairing]:
        groups = list(getattr(self.live, "param_groups", ()))
        sizes = [len(group["params"]) for group in groups]
        numbers = itertools.count()
        is_packed = False  # Whether its state has these groups, which a wrapper's need not.
        with contextlib.suppress(LookupError, TypeError):
            is_packed = [len(group["params"]) for group in self.before["param_groups"]] == sizes
        saved_groups = (self._saved_groups(saved) if is_packed else None) or [
            SavedGroup(list(itertools.islice(numbers, n)), None, [True] * n, [None] * n)
            for n in sizes
        ]
        pairing = torch_pairing.pair(groups, saved_groups, saved)
        as_saved = [[(g, n) for n in range(len(x.numbers))] for g, x in enumerate(saved_groups)]
        self._has_moved = pairing != as_saved
        if self._has_moved and (self._has_own_layout or type(self.live).__name__ == "LBFGS"):
            raise Unknowable(f"a {type(self.live).__name__} lays its state out in its own way")
        self._sources = torch_pairing.pair_groups(pairing, len(saved_groups))
        is_scheduled = any("initial_lr" in group for group in groups)
        if is_scheduled and self._sources != list(range(len(saved_groups))):
            raise Unknowable("its groups have changed, and its scheduler has rates by position")
        return saved_groups, pairing

    def template(self, saved: Saved) -> Any:
        own = self.before = self.state()
        self._has_own_layout = not isinstance(own, dict) or own.keys() != {"state", "param_groups"}
        try:
            saved_groups, pairing = self._pair(saved)
        except Unknowable as why:
            self._refusal = (
                f"the saved state cannot be matched with the optimizer's parameters: {why}. Leave "
                "the optimizer out of the template, and allow unexpected paths, to start it afresh"
            )
            return None
        if self._has_own_layout:
            return saved.anything(own)

        # These have the saved positions, so the core reports each parameter that is new or gone.
        params: defaultdict[int, dict[Any, int]] = defaultdict(dict)
        groups = list(zip(own["param_groups"], self._sources, pairing, strict=True))
        for group, source, places in groups:
            for number, place in zip(group["params"], places, strict=True):
                if place is None:
                    self._numbers[number], params[source][f"new_{number}"] = None, number
                else:
                    self._numbers[number] = saved_groups[place[0]].numbers[place[1]]
                    params[place[0]][place[1]] = number
        return {
            "state": self._state(saved["state"]),
            "param_groups": {
                source: self._group(saved["param_groups"][source], group)
                | {"params": params[source]}
                for group, source, _ in groups
            },
        }

    def _state(self, saved: Saved) -> dict[Any, Any]:
        """By the saved numbers. A key that is no number is the optimizer's own business."""
        import torch

        parameters, state = self._parameters(), {}
        own_numbers = {then: now for now, then in self._numbers.items()}
        for key in saved.names():
            if type(key) is int and key not in own_numbers:
                continue
            number, found = own_numbers.get(key, key), saved[key]
            held, parameter = self.before["state"].get(number), parameters.get(number)
            is_usual = isinstance(parameter, torch.Tensor) and isinstance(held, dict | None)
            if is_usual and (names := found.names()):
                state[key] = {
                    name: self._slot(found[name], (held or {}).get(name), parameter, name)
                    for name in names
                }
            else:
                state[key] = found.anything(held)
        return state

    def _slot(self, saved: Saved, held: Any, parameter: Any, name: str) -> Any:
        """A tensor with an element for each of the parameter's is made on that one's device."""
        import torch

        from .torch_adapter import torch_dtype

        dims, shape = saved.dims, tuple(parameter.shape)
        if dims is None or saved.dtype is None or name == "step" or not (dims or shape):
            return saved.anything(held)
        if dims != shape and not (self._is_stock and dims and name not in _FACTORS):
            return saved.anything(held)
        dtype = parameter.dtype if self._is_stock else torch_dtype(saved.dtype)
        if isinstance(held, torch.Tensor) and (held.dtype, held.shape) == (dtype, shape):
            return held
        blank = torch.empty((), dtype=dtype, device=parameter.device).expand(shape)
        self._blanks.add(id(blank))
        return saved.anew(blank)

    def _has_blank(self, slots: Any) -> bool:
        return isinstance(slots, dict) and not self._blanks.isdisjoint(map(id, slots.values()))

    def _group(self, saved: Saved, group: dict[str, Any]) -> dict[str, Any]:
        """Only a flag may be missing, since PyTorch supplies those that its older versions lack."""
        template = dict.fromkeys(saved.names()) or dict(group)
        for name, value in group.items():
            is_setting = name in self.live.defaults and not isinstance(value, bool | None)
            if is_setting and name not in template:
                template[name] = value
        return template

    def misfits(self, state: Any) -> Iterator[tuple[Path, str]]:
        if self._refusal is not None:
            yield (), self._refusal

    def _renumbered(self, state: Any) -> dict[str, Any]:
        """As the optimizer would have saved it if it had had today's parameters."""
        slots = {key: each for key, each in state["state"].items() if type(key) is not int}
        for now, then in self._numbers.items():
            source, key = (self.before, now) if then is None else (state, then)
            # A parameter whose saved state was allowed not to fit starts afresh.
            if key in source["state"] and not self._has_blank(source["state"][key]):
                slots[now] = source["state"][key]
        groups = []
        for own, nth in zip(self.before["param_groups"], self._sources, strict=True):
            group = dict(state["param_groups"][nth])
            if self._has_moved:
                group.pop("param_names", None)
            groups.append(group | {key: own[key] for key in own.keys() & {"params", "param_names"}})
        return {"state": slots, "param_groups": groups}

    def load(self, state: Any) -> None:
        import torch

        if self._has_own_layout:
            self.live.load_state_dict(state)
            return
        state = self._renumbered(state)
        self.live.load_state_dict(state)
        # It has cast every tensor to its parameter's dtype, even one that is to be more precise.
        for number, parameter in self._parameters().items():
            given, held = state["state"].get(number), self.live.state.get(parameter)
            if not (isinstance(given, dict) and isinstance(held, dict)):
                continue
            for name in given.keys() & held.keys() - {"step"}:
                pair = given[name], held[name]
                if all(map(torch.is_tensor, pair)) and pair[0].dtype != pair[1].dtype:
                    held[name] = pair[0].to(pair[1].device)


class _Scheduler(Holder):
    """`load_state_dict` takes anything, even the state of another kind of scheduler."""

    def misfits(self, state: Any) -> Iterator[tuple[Path, str]]:
        if isinstance(state, dict) and isinstance(self.before, dict):
            for name in self.before:
                if name not in state and not name.startswith("_") and name != "verbose":
                    yield (name,), f"it was not saved, so this is no {type(self.live).__name__}"


class _Scaler(Holder):
    is_tried_first = True


class _Loader(Holder):
    """torchdata's. It draws a seed when it starts, which `state_dict` makes it do."""

    is_tried_first = True

    def settle(self) -> None:
        self.live.state_dict()

    def template(self, saved: Saved) -> Any:
        return None

    def load(self, state: Any) -> None:
        self.live.load_state_dict(state)
        self.settle()  # The saved generators have that draw behind them.


class _Generator(Generator):
    def state(self) -> Any:
        return {"state": self.live.get_state()}

    def load(self, state: Any) -> None:
        self.live.set_state(_on_host(state["state"]))


def _on_host(state: Any) -> Any:
    import torch

    return torch.as_tensor(state, device="cpu")


class GlobalGenerators(Generator):
    """Those of the CPU and of each kind of device that is in use. `live` is the torch module."""

    def state(self) -> Any:
        torch = self.live
        state = {"cpu": torch.get_rng_state()}
        for kind in ("cuda", "xpu"):
            if hasattr(torch, kind) and getattr(torch, kind).is_initialized():
                state[kind] = getattr(torch, kind).get_rng_state_all()
        if torch.backends.mps.is_available():
            state["mps"] = [torch.mps.get_rng_state()]
        return state

    def position(self) -> Hashable:
        """None while nothing has been drawn, so that starting to use a device changes nothing."""
        torch = self.live
        unused = torch.Generator("cpu").manual_seed(torch.initial_seed())
        # Their memory is read directly, which also works under `torch.func`.
        states = torch.get_rng_state(), unused.get_state()
        now, seeded = (ctypes.string_at(each.data_ptr(), each.numel()) for each in states)
        on_gpus = []
        if torch.cuda.is_initialized() and not torch.cuda.is_current_stream_capturing():
            on_gpus = [each.get_offset() for each in torch.cuda.default_generators]
        return None if now == seeded and not any(on_gpus) else (now, *filter(None, on_gpus))

    def load(self, state: Any) -> None:
        torch = self.live
        torch.set_rng_state(_on_host(state["cpu"]))
        for kind in ("cuda", "xpu", "mps"):
            backend: Any = getattr(torch, kind, None) if kind in state else None
            for index, each in enumerate(state[kind][: backend.device_count()] if backend else ()):
                if kind != "mps":
                    backend.init()  # Or else a pending `manual_seed` would come after this.
                backend.set_rng_state(_on_host(each), index)


def fresh_state_of(state: dict[Any, Any]) -> str | None:
    if len(state) == 2 and type(dict.get(state, "param_groups")) is list:
        slots = dict.get(state, "state")
        return "optimizer" if type(slots) is dict and not slots else None
    epoch = dict.get(state, "last_epoch")
    return "scheduler" if type(epoch) is int and epoch == 0 and "_last_lr" in state else None


ROWS = (
    Live("torch.nn:Module", Module),
    Live("torch.optim:Optimizer", _Optimizer),
    Live("torch.optim.lr_scheduler:LRScheduler", _Scheduler),
    Live("torch.amp:GradScaler", _Scaler),
    Live("torchdata.stateful_dataloader:StatefulDataLoader", _Loader),
    Live("torch:Generator", _Generator),
)
