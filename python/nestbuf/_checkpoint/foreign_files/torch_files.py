"""What `torch.save` writes. Only `torch.load(weights_only=True)` ever unpickles it."""

from __future__ import annotations

import contextlib
import io
import re
import sys
import zipfile
from typing import Any

from ..._errors import CorruptError, UnsupportedError
from ..._frameworks import torch_pickles
from ..._frameworks.torch_adapter import TORCH
from ..._values import encoding
from .archive import Archive, trailing_data
from .source import Elements, Extent, Source, StandIns

# The number that a file from before PyTorch 1.6 starts with, as pickle writes it.
_LEGACY_MARK = b"\x8a\x0a" + 0x1950A86A20F9469CFC6C.to_bytes(10, "little")


def read_pickle(source: Source) -> Any:
    """The format from before PyTorch 1.6, which is a series of pickles and then the elements."""
    start = source.read(0, 32)
    if _LEGACY_MARK.startswith(start[2:]):
        raise CorruptError("the file is cut off")
    if _LEGACY_MARK not in start:
        raise UnsupportedError(
            "torch.save did not write it, and no other pickle is read, since that could run code"
        )
    try:
        state = torch_pickles.load(source.file, "cpu")
    except UnsupportedError as error:
        if source.file.tell() < source.size or "refuses" not in error.reason:
            raise
        raise CorruptError("the file is cut off") from None  # PyTorch refused half a name.
    if source.file.tell() < source.size:
        raise trailing_data("what torch.save wrote", source.file.tell(), source.size)
    return state


def folder_in(archive: Archive) -> str | None:
    """The prefix of the members that PyTorch wrote, or None if the archive is not PyTorch's."""
    marks = (re.fullmatch(r"(.*/|)data\.pkl", name) for name in archive.entries)
    folders = [
        mark[1]
        for mark in marks
        if mark and any(mark[1] + name in archive.entries for name in ("version", ".data/version"))
    ]
    if len(folders) > 1:
        raise UnsupportedError(f"it holds several PyTorch files: {folders[0]!r}, {folders[1]!r}")
    if not folders and any(name.endswith("/.data/version") for name in archive.entries):
        raise UnsupportedError("it is a program from torch.export or torch.package, not a state")
    return folders[0] if folders else None


def read_archive(archive: Archive, folder: str, stand_ins: StandIns) -> Any:
    if folder + "constants.pkl" in archive.entries:
        raise UnsupportedError(
            "it is a TorchScript archive, which holds code: save the module's state_dict() instead"
        )
    torch_pickles.require_torch()
    members = {
        name.removeprefix(folder): archive.member(name)
        for name in archive.entries
        if name.startswith(folder) and not name.endswith("/")
    }
    with contextlib.suppress(_NeedsElements):
        return _load_without_elements(members, stand_ins)
    try:
        return torch_pickles.load(archive.source.file, "cpu")
    except (RuntimeError, TypeError, AttributeError, ImportError) as error:
        if not archive.has_checksums or isinstance(error, UnsupportedError):
            raise
        reason = f"its checksums match, but this PyTorch cannot load it: {error!s:.300}"
        raise UnsupportedError(reason) from None


class _NeedsElements(Exception):
    """PyTorch has to see the elements to rebuild this state, as it does for a sparse tensor."""


def _load_without_elements(members: dict[str, Extent], stand_ins: StandIns) -> Any:
    """Loads the state onto the meta device, and notes where each tensor's elements are.

    PyTorch tells a meta storage the offset of its member, but may compute that from the layout
    that `torch.save` gives an archive. So it gets a copy that has empty storages and lacks
    `.format_version`, which makes it look each offset up.
    """
    order = members["byteorder"].read(0, 8) if "byteorder" in members else b"little"
    if order != sys.byteorder.encode():
        raise _NeedsElements
    outline, storages = io.BytesIO(), {}
    with zipfile.ZipFile(outline, "w") as copy:
        for name, member in members.items():
            if name.startswith("data/"):
                copy.writestr(f"archive/{name}", b"")
                storages[outline.tell()] = member
            elif name in ("data.pkl", "version", ".data/version"):
                copy.writestr(f"archive/{name}", member.read(0, member.size))
    try:
        state = torch_pickles.load(outline, "meta")
    except UnsupportedError:
        raise
    except Exception:
        raise _NeedsElements from None
    for leaf in encoding.POLICY.leaves(state):
        if TORCH.owns(leaf):
            stand_ins.add(leaf, _elements_of(leaf, storages))
        elif type(leaf).__module__ not in ("builtins", TORCH.name):
            raise _NeedsElements  # A class that the user has allowed may hide a tensor.
    return state


def _elements_of(tensor: Any, storages: dict[int, Extent]) -> Elements:
    view = torch_pickles.stored_view(tensor)
    if view is None or view.storage not in storages:
        raise _NeedsElements
    storage, start, item, dims, strides, is_row_major = view
    member = storages[storage]
    end = start + item + sum((dim - 1) * s for dim, s in zip(dims, strides, strict=True))
    if 0 not in dims and end > member.size:
        raise CorruptError(f"a tensor needs {end} bytes of a storage that has {member.size}")
    return Elements(member, start, item, dims, None if is_row_major else strides)
