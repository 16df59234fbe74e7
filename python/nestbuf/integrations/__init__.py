"""Checkpoints for trainers. Each module imports its library, and so waits until it is used."""

import importlib
import typing

if typing.TYPE_CHECKING:
    from . import lightning as lightning
    from . import transformers as transformers
else:

    def __getattr__(name: str) -> object:
        if name in ("lightning", "transformers"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
