"""Reads the files of NumPy and PyTorch, for `convert` and the command."""

from __future__ import annotations

import os
from collections.abc import Hashable
from typing import Any, NamedTuple

from ..._errors import UnsupportedError
from ..._values import encoding
from . import numpy_files, shard_index, torch_files
from .archive import Archive
from .source import Extent, Source, StandIns


class Contents(NamedTuple):
    """python/src/checkpoint/convert.cpp reads these fields."""

    state: Any
    encode: encoding.Encoder
    """Gives the state's stand-ins their elements."""
    metadata: dict[str, str]
    file_size: int


def _narrowed(state: Any, subtree: tuple[Hashable, ...]) -> Any:
    """The state with None for what `subtree` leaves out, which then cannot be refused."""
    if subtree and isinstance(state, dict) and subtree[0] in state:
        return dict.fromkeys(state) | {subtree[0]: _narrowed(state[subtree[0]], subtree[1:])}
    if subtree and type(state) in (list, tuple) and subtree[0] in range(len(state)):
        return [_narrowed(x, subtree[1:]) if i == subtree[0] else None for i, x in enumerate(state)]
    return state


def _encoder(stand_ins: StandIns) -> encoding.Encoder:
    def encode(leaf: Any, in_static: bool) -> encoding.Encoded | None:
        if leaf not in stand_ins:
            return encoding.encode_for_file(leaf, in_static)
        if isinstance(leaf, numpy_files.StoredArray):
            return stand_ins.deferred(leaf, leaf.dtype.name, leaf.shape), "", "", None
        encoded: Any = encoding.encode_for_file(leaf, in_static)
        spec, type_name, attributes, token = encoded
        tensor = stand_ins.deferred(leaf, spec.dtype, spec.dims)
        return tensor, type_name, attributes.replace("meta", "cpu"), token

    return encode


def _read_shard(source: Source, stand_ins: StandIns) -> Any:
    with source.reading():
        start = source.read(0, 2)
        if start.startswith(b"\x80"):
            return torch_files.read_pickle(source)
        archive = Archive(source) if start == b"PK" else None
        folder = torch_files.folder_in(archive) if archive else None
        if archive is None or folder is None:
            is_pointer = source.read(0, 23) == b"version https://git-lfs"
            pointer = "it is a Git LFS pointer; `git lfs pull` fetches the data"
            raise UnsupportedError(pointer if is_pointer else "torch.save did not write it")
        return torch_files.read_archive(archive, folder, stand_ins)


def read(place: Any, kind: str, subtree: tuple[Hashable, ...]) -> Contents | None:
    """Reads the file at a `Location`, which starts as a "zip", a "pickle", an "npy" or "json" does.

    Of JSON it reads only an index of PyTorch shards, and gives None for the rest. The state is
    sure to be right only under `subtree`.
    """
    storage, name = (None, os.fsdecode(place)) if isinstance(place, bytes) else place
    source, stand_ins = Source(name, storage), StandIns()
    sizes, metadata = [source.size], {}

    def read_shard(shard: str) -> Any:
        file = Source(
            os.path.join(os.path.dirname(source.name), shard), storage, f"the shard {shard!r}: "
        )
        sizes.append(file.size)
        return _read_shard(file, stand_ins)

    state: Any
    with source.reading():
        if kind == "json":
            index = shard_index.parse(source)
            if index is None:
                return None
            state = shard_index.read_shards(index, read_shard)
            metadata = shard_index.metadata_of(index)
        elif kind == "npy":
            state = numpy_files.read_npy(Extent(source, 0, source.size), stand_ins)
        elif kind == "pickle":
            state = torch_files.read_pickle(source)
        elif (folder := torch_files.folder_in(archive := Archive(source))) is not None:
            state = torch_files.read_archive(archive, folder, stand_ins)
        else:
            state = numpy_files.read_npz(archive, subtree, stand_ins)
    return Contents(_narrowed(state, subtree), _encoder(stand_ins), metadata, sum(sizes))
