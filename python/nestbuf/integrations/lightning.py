"""Checkpoints for Lightning. See docs/lightning.md.

`load_from_checkpoint` goes through no plugin, so importing this module wraps the function that it
reads files with. Files that are not nestbuf's reach that function as before.
"""

from __future__ import annotations

import enum
import functools
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import fsspec  # type: ignore[import-untyped]
import torch
from lightning.fabric.plugins import TorchCheckpointIO
from lightning.fabric.utilities.data import AttributeDict
from lightning.pytorch import Callback
from lightning.pytorch.core import saving
from lightning.pytorch.utilities import parsing

from .._checkpoint import save_load
from .._checkpoint.reader import Reader
from .._errors import CorruptError, UnsupportedError, WrongFormatError
from .._frameworks.type_rows import locate
from .._trees import registry
from .._values import encoding
from .._values.live import GlobalRandomState
from .._values.saved_classes import objects_in

__all__ = ["CheckpointIO", "KeepRandomState"]

# Keys of a file's metadata: the user's classes that it holds, and the device of its weights.
_CLASSES, _DEVICE = "lightning.classes", "lightning.device"
# A key of the checkpoint itself, beside those that the user's hooks add.
_RANDOM_STATE = "nestbuf_random_state"
# Where a checkpoint has hyperparameters, and their class if they are OmegaConf's.
_HYPERPARAMETERS = {
    "hyper_parameters": "hparams_type",
    "datamodule_hyper_parameters": "datamodule_hparams_type",
}


def _is_config(value: Any) -> bool:
    return isinstance(value, locate("omegaconf:Container", False) or ())


def _resolved(file: Any) -> Any:
    """A local file by the name that Lightning takes it for: `~` and `file://` are expanded."""
    if not isinstance(file, str | os.PathLike):
        return file
    system, name = fsspec.core.url_to_fs(os.fspath(file))
    return name if isinstance(system, fsspec.get_filesystem_class("file")) else file


def _classes_in(tree: Any) -> Iterator[type]:
    for each in objects_in(tree):
        yield type(each)
        rule = encoding.library_rule(type(each)) if _is_config(each) else None
        if rule is not None and rule.split is not None:
            yield from _classes_in(rule.split(each)[0])


def _is_users(cls: type) -> bool:
    """Whether a load must be given this class, or else would make stand-ins for its objects."""
    if issubclass(cls, enum.Enum):
        return True
    rule = encoding.classify(cls)
    is_standard = cls.__module__ in ("builtins", "collections")
    return not (rule is None or is_standard or encoding.node_named(rule.name))


def _users_classes(checkpoint: dict[str, Any]) -> list[str]:
    """Refuses a live object, such as a module, which would come back as a dict of its state."""
    parts = {
        f"the checkpoint's {key!r}": (value, "save its state_dict()")
        for key, value in checkpoint.items()
    }
    for key in _HYPERPARAMETERS:
        for name, value in checkpoint[key].items() if type(checkpoint.get(key)) is dict else ():
            advice = f"call save_hyperparameters(ignore=[{name!r}])"
            parts = {f"the hyperparameter {name!r}": (value, advice)} | parts
    classes: set[type] = set()
    for place, (value, advice) in parts.items():
        for cls in set(_classes_in(value)) - classes:
            if encoding.holder_of(cls) is not None:
                raise UnsupportedError(
                    f"{place} holds a {cls.__name__}, which only pickle could bring back: {advice}"
                )
            classes.add(cls)
    return sorted(f"{cls.__module__}:{cls.__qualname__}" for cls in classes if _is_users(cls))


def _allowed_class(place: str, file: Any, weights_only: bool | None) -> type:
    """As under `torch.load`, a file may not choose whose constructor runs. Nothing is imported."""
    allowed = [c[0] if type(c) is tuple else c for c in torch.serialization.get_safe_globals()]
    classes = [cls for cls in (*allowed, *registry.registry) if isinstance(cls, type)]
    for cls in classes:
        if f"{cls.__module__}:{cls.__qualname__}" == place:
            return cls
    cls = locate(place, False)
    is_harmless = isinstance(cls, enum.EnumMeta) or cls in (AttributeDict, parsing.AttributeDict)
    if isinstance(cls, type) and (is_harmless or weights_only is False):
        return cls
    raise UnsupportedError(
        f"{file}: it holds a {place!r:.200}; import that class and pass it to "
        "torch.serialization.add_safe_globals"
    )


def _device_for(map_location: Any, saved: str) -> Any:
    """None keeps each tensor on its own device. A dict or a function is asked about the model's."""
    if isinstance(map_location, dict):
        return map_location.get(saved)
    if not callable(map_location):
        return map_location
    placed = map_location(torch.empty(0).untyped_storage(), saved)
    return None if placed is None else placed.device


def _load(reader: Reader, map_location: Any, weights_only: bool | None) -> dict[str, Any]:
    with reader:
        places = json.loads(reader.metadata.get(_CLASSES, "[]"))
        types = [_allowed_class(place, reader._part.file, weights_only) for place in places]
        device = _device_for(map_location, reader.metadata.get(_DEVICE, "cpu"))
        checkpoint: dict[str, Any] = save_load.load_part(
            reader._part, None, (), None, device, types
        )
    for key, type_key in _HYPERPARAMETERS.items():
        if _is_config(checkpoint.get(key)):
            checkpoint[type_key] = type(checkpoint[key])
    return checkpoint


def _load_either(
    stock: Callable[..., Any], file: Any, map_location: Any, weights_only: bool | None
) -> Any:
    """A file of another format goes to `stock`, and a file object is then back at its position."""
    position = None if isinstance(file, str | os.PathLike) else file.tell()
    try:
        reader = save_load.open(_resolved(file))
    except WrongFormatError as error:
        reason = str(error)
    else:
        return _load(reader, map_location, weights_only)
    if position is not None:
        file.seek(position)
    try:
        return stock(file, map_location=map_location, weights_only=weights_only)
    except EOFError as error:  # It is cut off before it shows its format.
        raise CorruptError(reason) from error


class CheckpointIO(TorchCheckpointIO):
    """A plugin that writes each checkpoint as one `.nestbuf` file, whatever its name ends with.

    It also reads what the stock plugin wrote. Thread-safe, so `AsyncCheckpointIO` can wrap it.
    """

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        """Replaces the file atomically. Raises `UnsupportedError` for what only pickle can hold."""
        state = dict(checkpoint)
        for key, type_key in _HYPERPARAMETERS.items():
            if _is_config(state.get(key)):
                state.pop(type_key, None)
        weights = state.get("state_dict", {})
        tensors = (each for each in objects_in(weights) if isinstance(each, torch.Tensor))
        metadata = {
            _CLASSES: json.dumps(_users_classes(state)),
            _DEVICE: next((str(each.device) for each in tensors), "cpu"),
        }
        path = _resolved(path)
        if "://" not in str(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
        save_load.save(path, state, metadata=metadata, storage_options=storage_options)

    def load_checkpoint(
        self, path: Any, map_location: Any = "cpu", weights_only: bool | None = None
    ) -> dict[str, Any]:
        """Checks every byte, and raises `CorruptError` for a damaged file."""
        checkpoint: dict[str, Any] = _load_either(
            super().load_checkpoint, path, map_location, weights_only
        )
        return checkpoint


class KeepRandomState(Callback):
    """Saves each process's global generators, which Lightning does not, and sets them on resuming.

    With it, dropout and shuffling go on in a resumed `fit` as they would have in an unbroken one.
    """

    def __init__(self) -> None:
        self._saved: Any = None
        self._is_mid_epoch = False

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        # As bytes in a tensor, which the stock plugin can load too.
        data = bytearray(save_load.dumps(GlobalRandomState()))
        ranks = [torch.frombuffer(data, dtype=torch.uint8)] * trainer.world_size
        if trainer.world_size > 1:
            torch.distributed.all_gather_object(ranks, ranks[0])
        is_mid_epoch = trainer.validating or not trainer.is_last_batch
        checkpoint[_RANDOM_STATE] = {"ranks": ranks, "is_mid_epoch": is_mid_epoch}

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint.get(_RANDOM_STATE)
        if saved is None or trainer.state.fn != "fit":
            return
        if (count := len(saved["ranks"])) != trainer.world_size:
            warnings.warn(
                f"the random generators are not restored: the checkpoint has those of {count} "
                f"processes, and this run has {trainer.world_size}",
                stacklevel=2,
            )
            return
        self._saved = save_load.loads(saved["ranks"][trainer.global_rank].numpy().tobytes())
        self._is_mid_epoch = saved["is_mid_epoch"]

    # Starting to iterate over the data draws numbers. Between two epochs an unbroken run draws them
    # too, so the state is set before that. Within an epoch it does not, so the state is set after.
    # The validation at an epoch's end is within that epoch.

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        if not self._is_mid_epoch:
            self._restore()

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._restore()

    def _restore(self) -> None:
        if self._saved is not None:
            GlobalRandomState().load_state_dict(self._saved)
        self._saved = None


def _teach_load_from_checkpoint() -> None:
    stock = vars(saving).get("pl_load")
    if stock is None:
        raise UnsupportedError(
            f"lightning {sys.modules['lightning'].__version__} has no `saving.pl_load`; "
            "nestbuf's plugin is tested with lightning 2.6"
        )

    @functools.wraps(stock)
    def pl_load(file: Any, map_location: Any = None, weights_only: bool | None = None) -> Any:
        # Lightning hands what starts with "http" to PyTorch's download cache.
        if str(file).startswith(("http://", "https://")):
            return stock(file, map_location=map_location, weights_only=weights_only)
        return _load_either(stock, file, map_location, weights_only)

    vars(saving)["pl_load"] = pl_load


_teach_load_from_checkpoint()
