"""Saving and loading `.nestbuf` files. docs/checkpoints.md has the whole story.

All of these are thread-safe, release the GIL while they move tensors, and stop at Ctrl-C.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sized
from typing import Any, TypeAlias

from .. import _core
from .._errors import UsageError
from .._limits import Limits
from .._storage import files, urls
from .._storage.files import File
from .._storage.urls import StorageOptions
from .buffer_loaders import PLAIN, ViewLoader
from .loader import Loader
from .progress import Progress, listener_for
from .reader import KeyPath, Reader, with_dtype
from .restoring import Restored, restore_part
from .state_copies import warn_of_copies

_Base: TypeAlias = "_core.checkpoint.Part | tuple[Any] | None"
"""An open file, or a tuple around live state."""
_NAMED = (str, os.PathLike, Reader)


def _check(threads: int, limits: Limits | None) -> None:
    if type(threads) is not int or not 0 <= threads < 2**32:
        raise UsageError(f"threads is a count, or 0 for one per core, not {threads!r}")
    if limits is not None and not isinstance(limits, Limits):
        raise TypeError(f"limits must be a nestbuf.Limits, not a {type(limits).__name__}")


def save_options(
    metadata: Mapping[str, str] | None,
    durable: bool,
    threads: int,
    limits: Limits | None,
    progress: Progress,
    compress: bool = False,
    base: _Base = None,
) -> _core.checkpoint.SaveOptions:
    _check(threads, limits)
    if isinstance(durable, Sized):
        raise TypeError("durable is true or false: pass metadata by its keyword")
    entries = dict(metadata or {})
    return _core.checkpoint.SaveOptions(
        entries,
        bool(durable),
        threads,
        limits,
        listener_for(progress, "saving"),
        bool(compress),
        base,
    )


def load_options(
    verify: bool,
    threads: int,
    limits: Limits | None,
    progress: Progress,
    base: _Base = None,
    label: str = "reading",
) -> _core.checkpoint.LoadOptions:
    _check(threads, limits)
    return _core.checkpoint.LoadOptions(
        bool(verify), threads, limits, listener_for(progress, label), base
    )


def _is_file_object(base: object) -> bool:
    if base is None or isinstance(base, Mapping):
        return False
    return hasattr(base, "read") and hasattr(base, "seek")


def _threads_for(place: object, threads: int, base: object) -> int:
    """By default a file object is used on the calling thread alone."""
    is_named = isinstance(place, bytes | str) and not _is_file_object(base)
    return 1 if threads == 0 and not is_named else threads


def open_base(base: Any, storage_options: StorageOptions, limits: Limits | None) -> _Base:
    if base is None:
        return None
    if isinstance(base, Reader):
        return base._part
    if files.is_data(base):
        return _core.checkpoint.open_buffer(base, load_options(True, 0, limits, None))
    if isinstance(base, str | bytes | os.PathLike) or _is_file_object(base):
        return _open(base, storage_options, True, 0, limits, None)[0]
    # As live state these have no tensor, so a save would quietly store everything whole.
    if isinstance(base, int):
        raise TypeError(f"base is a file, a reader or a state, not {base!r}")
    if isinstance(base, list | tuple) and base and all(isinstance(x, _NAMED) for x in base):
        raise TypeError("base is one file: for a chain, pass nestbuf.open(delta, base=older)")
    return (base,)


def _open(
    file: File,
    storage_options: StorageOptions,
    verify: bool,
    threads: int,
    limits: Limits | None,
    progress: Progress,
    base: Any = None,
) -> tuple[_core.checkpoint.Part, Callable[[], object]]:
    """The second result moves a file object on to the next checkpoint in it."""
    place = files.resolve(file, storage_options)
    _check(threads, limits)
    if isinstance(place, str):
        # In most stores, only the checksums can tell that an open object has been replaced.
        verify = True
    threads = _threads_for(place, threads, base)
    base = open_base(base, storage_options, limits)
    options = load_options(verify, threads, limits, progress, base)
    if isinstance(place, bytes | str):
        return _core.checkpoint.open_file(
            files.located(place, storage_options), options
        ), lambda: None
    return files.open_object(place, options)


def load_part(
    part: _core.checkpoint.Part,
    like: Any,
    subtree: KeyPath,
    framework: str | None,
    device: Any,
    types: Iterable[type],
    dtype: Any = None,
) -> Any:
    if dtype is not None and like is not None:
        raise UsageError("a template has dtypes of its own: use restore with cast=True")
    loader = Loader(framework, device, types, part.file, like)
    part = with_dtype(part.at(subtree, by_prefix=True), dtype)
    return part.load(loader, False) if like is None else restore_part(part, like, loader).state


def save(
    file: File,
    state: Any,
    durable: bool = True,
    *,
    metadata: Mapping[str, str] | None = None,
    compress: bool = False,
    base: Any = None,
    threads: int = 0,
    limits: Limits | None = None,
    progress: Progress = None,
    storage_options: StorageOptions = None,
) -> None:
    """Writes `state` to a path, a URL or a binary file object. The same state gives the same bytes.

    A path is replaced atomically: after any failure it is wholly old or wholly new. With `durable`
    it also survives a power cut. A file object is only written to, from its position on.
    `progress(done, total)` is told of bytes now and then, and may raise to cancel. True is a bar.
    `storage_options` go to fsspec if `file` is a URL: see docs/object-stores.md.

    `compress` makes the tensors smaller, without loss. With a `base`, which is a file, a URL,
    bytes, a reader or live state, the file is a delta: it holds the differences to the base's
    tensors, and is read with the same base. See docs/compression.md.

    Raises one `UnsupportedError` for all that cannot be stored, before anything is written.
    """
    if isinstance(file, Mapping | list | tuple) and isinstance(state, str | os.PathLike):
        raise TypeError("nestbuf.save takes the file first, and then the state")
    place = files.resolve(file, storage_options)
    if base is not None and files.writes_over(place, base):
        raise UsageError("this file object holds the delta's base: save the delta to another")
    threads = _threads_for(place, threads, base)
    base = open_base(base, storage_options, limits)
    options = save_options(metadata, durable, threads, limits, progress, compress, base)
    if isinstance(place, bytes) and urls.is_url(file):
        # As in any store, the folders come with the object.
        os.makedirs(os.path.dirname(place), exist_ok=True)
    if isinstance(place, bytes | str):
        _core.checkpoint.save_file(files.located(place, storage_options), state, options)
    else:
        _core.checkpoint.save_stream(files.writer(place), state, options)


def dumps(
    state: Any,
    *,
    metadata: Mapping[str, str] | None = None,
    compress: bool = False,
    base: Any = None,
    threads: int = 0,
    limits: Limits | None = None,
    progress: Progress = None,
) -> bytes:
    """The bytes that `save` would write."""
    base = open_base(base, None, limits)
    options = save_options(metadata, False, threads, limits, progress, compress, base)
    return _core.checkpoint.save_bytes(state, options)


def load(
    file: File,
    like: Any = None,
    *,
    subtree: KeyPath = (),
    dtype: Any = None,
    framework: str | None = None,
    device: Any = None,
    types: Iterable[type] = (),
    verify: bool = True,
    threads: int = 0,
    limits: Limits | None = None,
    progress: Progress = None,
    storage_options: StorageOptions = None,
    base: Any = None,
) -> Any:
    """Reads a path, a URL or a binary file object into writable memory that the result owns.

    file: a `.nestbuf` or safetensors file, or the folder of a step, a run or a Hugging Face model.
    like: a template that the saved state must fit, and whose types the result has. It is not
        changed. `restore` has the options for a template that does not quite fit.
    subtree: the only part to read. Among dotted names it may be a prefix, which they then lose.
    dtype: converts the floating-point arrays as they are read. A name, or any framework's dtype.
    framework: "numpy", "torch" or "jax". By default an array is what it was, or NumPy's if that
        library is not installed.
    device: for PyTorch and JAX arrays. By default the template's, or else the one that they were
        saved from if this machine has it.
    types: your enums, namedtuples, dataclasses and other containers, to be matched by name.
    verify: check the tensors against their checksums. All else is always checked, and so is
        what comes from a URL.
    storage_options: for fsspec, if `file` or `base` is a URL.
    base: what a delta was saved against, in any form that `save` takes. Other files ignore it.

    It runs no code from the file. Raises `CorruptError`, `LimitError`, `RestoreError` or `OSError`.
    """
    part, move_past = _open(file, storage_options, verify, threads, limits, progress, base)
    state = load_part(part, like, subtree, framework, device, types, dtype)
    move_past()
    return state


def loads(
    data: bytes | bytearray | memoryview,
    like: Any = None,
    *,
    subtree: KeyPath = (),
    dtype: Any = None,
    framework: str | None = None,
    device: Any = None,
    types: Iterable[type] = (),
    verify: bool = True,
    threads: int = 0,
    limits: Limits | None = None,
    progress: Progress = None,
    copy: bool = True,
    base: Any = None,
) -> Any:
    """`load`, from bytes. The result shares no memory with them.

    copy: if false, arrays are views of `data`, which must not change while they are in use.
        Compressed ones are still copies.
    """
    if (
        type(data) is bytes
        and like is framework is device is dtype is limits is None
        and progress is None
        and (subtree, types, threads, copy) == ((), (), 0, True)
        and (plain := _core.checkpoint.load_plain(data, PLAIN))
    ):
        return plain[0]
    options = load_options(verify, threads, limits, progress, open_base(base, None, limits))
    if copy:
        part = _core.checkpoint.open_buffer(data, options)
        return load_part(part, like, subtree, framework, device, types, dtype)
    if like is not None or dtype is not None:
        raise UsageError("a template or a dtype takes a copy, so it does not go with copy=False")
    loader = ViewLoader(framework, device, types)
    loader.is_writable = not memoryview(data).readonly
    return (
        _core.checkpoint.open_shared(data, options).at(subtree, by_prefix=True).load(loader, True)
    )


def open(
    file: File,
    *,
    framework: str | None = None,
    device: Any = None,
    types: Iterable[type] = (),
    verify: bool = True,
    threads: int = 0,
    limits: Limits | None = None,
    progress: Progress = None,
    storage_options: StorageOptions = None,
    base: Any = None,
) -> Reader:
    """Reads and validates the manifest, but no tensor. The options are those of `load`.

    A file object must stay open for as long as the reader is used, and is not closed with it.
    """
    part, _ = _open(file, storage_options, verify, threads, limits, progress, base)
    return Reader(part, framework, device, types)


def restore(
    source: File | Reader,
    like: Any,
    *,
    in_place: bool = False,
    subtree: KeyPath = (),
    renames: Mapping[Any, KeyPath] | Iterable[tuple[KeyPath, KeyPath]] = (),
    allow_missing: bool = False,
    allow_unexpected: bool = False,
    allow_mismatched: bool = False,
    cast: bool = False,
    dry_run: bool = False,
    verify_first: bool = True,
    framework: str | None = None,
    device: Any = None,
    types: Iterable[type] = (),
    progress: Progress = None,
    limits: Limits | None = None,
    storage_options: StorageOptions = None,
    base: Any = None,
) -> Restored:
    """Fits saved state to a template, path by path, and returns `(state, report)`.

    source: a file or a URL, or a reader, whose options apply unless they are given here.
    in_place: read into the template's arrays and update its mutable containers. What is
        immutable, such as a JAX array or a tuple, is replaced in its parent.
    subtree: the part of the source that is matched with the template's root.
    renames: moves all that is saved under one path to another. Either may be a prefix of
        dotted names. The longest prefix wins.
    allow_missing, allow_mismatched: keep the template's value where none is saved, or none fits.
    allow_unexpected: pass over what the template has no place for.
    cast: convert numbers to the template's dtype. One out of range is still an error.
    dry_run: do all the checks, change nothing, and report instead of raising `RestoreError`.
    verify_first: check all tensors before the first is overwritten, which reads them twice.
    framework, device, types, progress: as for `load`. An array that is overwritten stays what and
        where it is. Once the first is, Ctrl-C and an error from `progress` wait for the rest.
    limits: for the source and the template. A reader has its own.
    storage_options: for fsspec, if `source` is a URL.
    base: as for `load`, and it may be the template. A wrong one is refused before anything
        changes. A reader has its own.

    Raises `RestoreError`, which lists every path that does not fit, or what `load` raises.
    """
    if in_place and not dry_run:
        warn_of_copies(like)
    if not isinstance(source, Reader):
        reader = open(source, limits=limits, storage_options=storage_options, base=base)
    elif base is not None:
        raise UsageError("a reader has a base of its own: pass it to nestbuf.open")
    elif limits is None:
        reader = source
    else:
        raise UsageError("a reader has limits of its own: pass them to nestbuf.open")
    part = reader._part.at(subtree, by_prefix=True)
    own_framework, own_device, own_types = reader._options
    framework = own_framework if framework is None else framework
    device = own_device if device is None else device
    return restore_part(
        part,
        like,
        Loader(framework, device, (*own_types, *types), part.file, like),
        in_place=in_place,
        renames=renames,
        allow_missing=allow_missing,
        allow_unexpected=allow_unexpected,
        allow_mismatched=allow_mismatched,
        cast=cast,
        dry_run=dry_run,
        verify_first=verify_first,
        progress=listener_for(progress, "restoring"),
    )
