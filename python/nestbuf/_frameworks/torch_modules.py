"""A PyTorch module as a live object."""

from __future__ import annotations

import contextlib
import copy
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

from .holders import Holder, Path, Saved, Stage
from .type_rows import locate

_WRAPPERS = {
    "torch._dynamo.eval_frame:OptimizedModule": "_orig_mod",
    "torch.nn.parallel:DistributedDataParallel": "module",
    "torch.nn.parallel:DataParallel": "module",
}
"""Each with the attribute that holds the wrapped module, which saved names leave out."""


class _Names:
    """Translates between a module's own names and those that it would have without wrappers."""

    def __init__(self, root: Any) -> None:
        self._root = root
        classes = ((locate(place, False), name) for place, name in _WRAPPERS.items())
        self._wrappers = [(cls, name) for cls, name in classes if cls is not None]
        self._any = any(map(self._wrapped_in, root.modules()))

    def _wrapped_in(self, module: Any) -> str | None:
        return next((name for cls, name in self._wrappers if isinstance(module, cls)), None)

    def saved(self, name: str) -> str:
        module, steps = self._root, []
        for step in name.split("."):
            if step != self._wrapped_in(module):
                steps.append(step)
            module = getattr(module, "_modules", {}).get(step)
        return ".".join(steps)

    def own(self, name: str) -> str:
        module, steps = self._root, []
        for step in [*filter(None, name.split(".")), None]:
            while (inner := self._wrapped_in(module)) is not None:
                steps.append(inner)
                module = module._modules[inner]
            if step is not None:
                steps.append(step)
                module = getattr(module, "_modules", {}).get(step)
        return ".".join(steps)

    def renamed(self, state: Any, rename: Callable[[str], str]) -> Any:
        if not self._any:
            return state
        result: Any = OrderedDict((rename(name), item) for name, item in state.items())
        if (versions := getattr(state, "_metadata", None)) is not None:
            # A wrapper comes before what it wraps, so the inner module's version stays.
            result._metadata = OrderedDict((rename(name), v) for name, v in versions.items())
        return result


def _loads_by_itself(module: Any, is_root: bool) -> bool:
    """Whether code other than that of PyTorch's basic layers sees its state as it is loaded."""
    methods = ("_load_from_state_dict", "load_state_dict")[: 1 + is_root]
    homes = (getattr(getattr(module, name), "__module__", "") for name in methods)
    return bool(module._load_state_dict_pre_hooks) or not all(
        home.startswith("torch.nn.modules.") for home in homes
    )


def _memory_of(item: Any) -> int:
    """Equal for tensors that are views of one another. It is 0 for what has no plain memory."""
    try:
        return int(item.untyped_storage().data_ptr())
    except (AttributeError, RuntimeError, ValueError):
        return 0


def _writable(module: Any) -> contextlib.AbstractContextManager[Any]:
    """Tensors that were made in inference mode can be written only in it."""
    import torch

    tensors = (*module.parameters(), *module.buffers())
    if any(not torch.nn.parameter.is_lazy(each) and each.is_inference() for each in tensors):
        return torch.inference_mode()
    return contextlib.nullcontext()


class Module(Holder):
    """Its tensors are overwritten where they are, and `load_state_dict` then gets those very ones.

    A submodule with loading code of its own decides for itself about names and dims that differ.
    """

    stage = Stage.WEIGHTS

    def __init__(self, live: Any) -> None:
        super().__init__(live)
        self._names = _Names(live)
        self._parameters: dict[str, Any] = {}
        self._hollow: dict[str, Any] = {}
        """By saved name, the parameters and buffers on `meta`."""
        self._unsaved: set[str] = set()
        self._self_loading: dict[str, Any] = {}
        """By their own names, the submodules with loading code of their own."""

    def state(self) -> Any:
        return self._names.renamed(self.live.state_dict(), self._names.saved)

    def template(self, saved: Saved) -> Any:
        import torch

        self.before = self.state()
        parameters = self._parameters = self._by_saved_name(self.live.named_parameters)
        buffers = self._by_saved_name(self.live.named_buffers)
        self._self_loading = {
            name: module
            for name, module in self.live.named_modules(remove_duplicate=False)
            if _loads_by_itself(module, not name)
        }
        lenient = tuple(f"{self._names.saved(name)}.".lstrip(".") for name in self._self_loading)
        template, names, is_lazy = copy.copy(self.before), set(saved.names()), False
        for name, item in self.before.items():
            decides = name.startswith(lenient)
            if name not in names and decides and "missing" not in saved.allows:
                del template[name]
            elif torch.nn.parameter.is_lazy(item):
                template[name], is_lazy = None, True
            elif not isinstance(item, torch.Tensor) or name.endswith("_extra_state"):
                template[name] = saved[name].anything(item) if name in names else item
            elif (
                decides
                and saved[name].dims not in (None, item.shape)
                and (name in buffers or "mismatched" not in saved.allows)
            ):
                template[name] = None
            else:
                if item.is_meta:
                    saved.anew(item)
                continue
            self.is_tried_first = True
        if "unexpected" not in saved.allows:
            for name in saved.names():
                if name not in template and isinstance(name, str) and name.startswith(lenient):
                    template[name], self.is_tried_first = None, True

        self._hollow = {name: t for name, t in (parameters | buffers).items() if t.is_meta}
        self._unsaved = self._hollow.keys() - self.before.keys()
        for name in sorted(self._unsaved):
            template[name] = saved.anew(self._hollow[name].detach())
            self.hint = (
                f"{name} is on meta, and as a buffer that is not persistent it is never saved: "
                "give it its value first, or allow missing paths and do so afterwards"
            )
        self.is_tried_first &= not (self._hollow or is_lazy)  # Getting memory cannot be undone.
        return template

    def weights(self) -> dict[Any, Any]:
        """Parameters are given as themselves, since one on `meta` has no memory to be known by."""
        state = self.state() if self.before is None else self.before
        if not self._parameters:
            self._parameters = self._by_saved_name(self.live.named_parameters)
        return {name: self._parameters.get(name, item) for name, item in state.items()}

    def _by_saved_name(self, named: Callable[..., Any]) -> dict[str, Any]:
        return {self._names.saved(name): each for name, each in named(remove_duplicate=False)}

    def misfits(self, state: Any) -> Iterator[tuple[Path, str]]:
        first: dict[int, Any] = {}
        for name, tensor in self._hollow.items():
            new = state.get(name)
            if new is None or new.is_meta:
                continue
            twin = first.setdefault(id(tensor), new)
            if not twin.is_set_to(new) and not twin.equal(new):
                yield (name,), "the module has this tensor twice, but its saved values differ"

    def try_load(self, state: Any) -> None:
        self.load(state, is_trial=True)

    def load(self, state: Any, is_trial: bool = False) -> None:
        import torch

        state = copy.copy(state)
        for name, tensor in self._hollow.items():
            new = state.get(name)
            if tensor.is_meta and new is not None and not new.is_meta:
                # The object stays, so that ties and an optimizer that was given it stay too.
                new = new.detach()
                if isinstance(tensor, torch.nn.Parameter):
                    new = torch.nn.Parameter(new, tensor.requires_grad)
                vars(new).update(vars(tensor))
                torch.utils.swap_tensors(tensor, new)  # type: ignore[no-untyped-call]
            if name in self._unsaved:
                del state[name]
            elif new is not None and new.shape == tensor.shape:
                state[name] = tensor.detach()
        state = self._names.renamed(state, self._names.own)
        with self._guarded(state, is_trial), _writable(self.live):
            self.live.load_state_dict(state)

    @contextlib.contextmanager
    def _guarded(self, state: Any, is_trial: bool) -> Iterator[None]:
        """Steps in between a submodule's own loading code and PyTorch's copying.

        That code may move one of the module's tensors to another name. It is then cloned, since it
        could be overwritten before it is read. In a trial, the tensors keep their values.
        """
        memory = set(map(_memory_of, self.before.values() if self._self_loading else ())) - {0}
        own = {name: item for name, item in state.items() if memory and _memory_of(item) in memory}

        def guard(upgraded: dict[str, Any], *rest: Any) -> None:
            for name, item in upgraded.items():
                if item is own.get(name):
                    continue
                if is_trial and name in own and getattr(item, "shape", None) == own[name].shape:
                    upgraded[name] = own[name]
                elif _memory_of(item) in memory:
                    upgraded[name] = item.clone()

        with contextlib.ExitStack() as hooks:
            for module in self._self_loading.values():
                hooks.enter_context(module._register_load_state_dict_pre_hook(guard))
            yield
