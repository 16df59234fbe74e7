"""PyTorch's live objects other than modules: optimizers, schedulers, loaders and generators."""

from __future__ import annotations

import ctypes
from collections.abc import Hashable, Iterator
from typing import Any

from .holders import Generator, Holder, Live, Path, Saved, Stage
from .torch_modules import Module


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

    def _parameters(self, state: Any) -> dict[Any, Any]:
        pairs = zip(state["param_groups"], self.live.param_groups, strict=True)
        return {
            number: parameter
            for packed, group in pairs
            for number, parameter in zip(packed["params"], group["params"], strict=True)
        }

    def template(self, saved: Saved) -> Any:
        import torch

        own = self.before = self.state()
        self._has_own_layout = not isinstance(own, dict) or own.keys() != {"state", "param_groups"}
        if self._has_own_layout:
            return saved.anything(own)
        parameters, found = self._parameters(own), saved["state"]
        state = {}
        for key in found.names():
            held, parameter = own["state"].get(key), parameters.get(key)
            state[key] = found[key].anything(held)
            if not isinstance(parameter, torch.Tensor) or not isinstance(held, dict | None):
                continue
            if names := found[key].names():
                state[key] = {
                    name: self._slot(found[key][name], (held or {}).get(name), parameter, name)
                    for name in names
                }
        groups = [
            self._group(saved["param_groups"][nth], group)
            for nth, group in enumerate(own["param_groups"])
        ]
        return {"state": state, "param_groups": groups}

    def _slot(self, saved: Saved, held: Any, parameter: Any, name: str) -> Any:
        """A tensor with an element for each of the parameter's is made on that one's device."""
        import torch

        from .torch_adapter import torch_dtype

        dims, shape = saved.dims, tuple(parameter.shape)
        if dims is None or saved.dtype is None or name == "step" or not (dims or shape):
            return saved.anything(held)
        is_factor = name in ("row_var", "col_var")  # Adafactor's.
        if dims != shape and not (self._is_stock and dims and not is_factor):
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
            if name == "params" or (is_setting and name not in template):
                template[name] = value
        return template

    def load(self, state: Any) -> None:
        import torch

        if self._has_own_layout:
            self.live.load_state_dict(state)
            return
        # A parameter whose saved state was allowed not to fit starts afresh.
        fitting = {key: each for key, each in state["state"].items() if not self._has_blank(each)}
        self.live.load_state_dict(state | {"state": fitting})
        # It has cast every tensor to its parameter's dtype, even one that is to be more precise.
        for number, parameter in self._parameters(state).items():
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


ROWS = (
    Live("torch.nn:Module", Module),
    Live("torch.optim:Optimizer", _Optimizer),
    Live("torch.optim.lr_scheduler:LRScheduler", _Scheduler),
    Live("torch.amp:GradScaler", _Scaler),
    Live("torchdata.stateful_dataloader:StatefulDataLoader", _Loader),
    Live("torch:Generator", _Generator),
)
