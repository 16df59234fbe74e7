"""An index of PyTorch shards, such as `pytorch_model.bin.index.json`."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from ..._errors import CorruptError, UsageError
from .source import Source

_MAX_SIZE = 1 << 27
_SHARD_ENDINGS = ".bin", ".pt", ".pth", ".ckpt"


def parse(source: Source) -> dict[str, Any] | None:
    """None for any other JSON, which is the C++ library's to read or refuse."""
    text = source.read(0, source.size) if source.size <= _MAX_SIZE else b""
    if b'"weight_map"' not in text:
        return None

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            raise ValueError("a key is repeated")
        return members

    try:
        index: dict[str, Any] = json.loads(text, object_pairs_hook=unique)
        names = [name.lower() for name in index["weight_map"].values()]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None
    if any(name.endswith(".safetensors") for name in names):
        return None
    return index if any(name.endswith(_SHARD_ENDINGS) for name in names) else None


def metadata_of(index: dict[str, Any]) -> dict[str, str]:
    """All but the totals, which only repeat what the tensors say. Values become text."""
    entries = index.get("metadata")
    return {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in (entries.items() if isinstance(entries, dict) else ())
        if key not in ("total_size", "total_parameters")
    }


def read_shards(index: dict[str, Any], read_shard: Callable[[str], Any]) -> dict[str, Any]:
    """Just the tensors that the index lists, each from the shard that it names."""
    names = dict.fromkeys(index["weight_map"].values())
    for name in names:
        # The name alone decides. A shard may be a symlink to elsewhere, as in a download cache.
        path = PurePath(name)
        if not path.name or path.is_absolute() or ".." in path.parts or "\0" in name:
            raise UsageError(f"the shard {name!r} is not a file within the index's folder")
    shards = {name: read_shard(name) for name in names}
    for key, name in index["weight_map"].items():
        if not isinstance(shards[name], dict) or key not in shards[name]:
            raise CorruptError(f"the index lists {key!r} in {name!r}, which does not have it")
    return {key: shards[name][key] for key, name in index["weight_map"].items()}
