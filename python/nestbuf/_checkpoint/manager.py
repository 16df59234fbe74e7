"""Numbered checkpoints of a run. Commits, retention and recovery are the C++ library's."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, SupportsFloat, SupportsIndex, TypeVar

from .. import _core
from .._errors import CorruptError, UsageError
from .._frameworks import current_processes
from .._frameworks.processes import Processes
from .._limits import Limits
from .._storage import files, urls
from .._storage.files import FilePath
from .._storage.urls import StorageOptions
from . import joint, last_save, live_objects
from .last_save import turn
from .loader import Loader
from .progress import Progress
from .reader import KeyPath, Reader
from .restoring import restore_part
from .rounds import Call
from .run_options import checked_count, run_options
from .save_load import load_options, load_part, save_options
from .signals import handlers_postponed
from .state_copies import warn_of_copies
from .step_info import StepInfo, step_info

if TYPE_CHECKING:
    import pathlib

T = TypeVar("T")


def _may_end_abruptly() -> bool:
    """Whether this is a worker of multiprocessing that ends with `os._exit` or is terminated."""
    workers = sys.modules.get("multiprocessing")
    if workers is None or workers.parent_process() is None:
        return False
    return bool(workers.current_process().daemon or workers.get_start_method(True) != "spawn")


class CheckpointManager:
    """Saves, deletes and restores the steps of a run, in one folder. See docs/folders.md.

    folder: a path, or an fsspec URL.
    keep: keep the last N steps.
    keep_every: keep the steps whose number is a multiple of this.
    keep_best: keep the N steps with the best `metric`.
    higher_is_better: by default as the newest step with a metric was saved, or else False.
    background: `save` copies the state and returns, and a thread writes the copy.
    incremental: share unchanged tensors with the step before, and with them any damage.
    compress: compress the tensors, as `nestbuf.save` does. Any manager reads such steps.
    storage_options: for the URL's file system.
    jax_distributed: under `jax.distributed`, act with the other processes. See docs/jax.md.
    process_timeout: the seconds for which one of them waits for another.

    With none of the three `keep` options, no step is deleted. Any number of managers may read a
    folder while one writes to it. Thread-safe, and a signal handler may call it. It is closed when
    it is dropped or Python exits. If the last save has then failed, the exit status is 1.
    """

    def __init__(
        self,
        folder: FilePath,
        keep: int | None = None,
        *,
        keep_every: int | None = None,
        keep_best: int | None = None,
        higher_is_better: bool | None = None,
        background: bool = True,
        incremental: bool = False,
        compress: bool = False,
        durable: bool = True,
        threads: int = 0,
        limits: Limits | None = None,
        storage_options: StorageOptions = None,
        jax_distributed: bool = True,
        process_timeout: float = 600,
    ) -> None:
        location = files.location(folder, storage_options)
        self._is_local = isinstance(location, bytes)
        background = background and not _may_end_abruptly()
        options = run_options(
            keep, keep_every, keep_best, higher_is_better, background, incremental
        )
        saving = save_options(None, durable, threads, limits, None, compress)
        self._native = _core.checkpoint.Manager(location, options, saving)
        name = os.path.dirname(os.fsdecode(self._native.step_folder(0)))
        self._label = name if self._is_local else urls.label(name)
        self._saving = threading.local()  # Its `call` is set while the thread is in `save`.
        self._threads, self._limits = threads, limits
        self._storage_options = storage_options
        self._jax_distributed, self._timeout = jax_distributed, float(process_timeout)
        if not self._timeout > 0:
            raise UsageError(
                f"process_timeout is a number of seconds above 0, not {process_timeout!r}"
            )
        weakref.finalize(self, last_save.dropped, self._native)

    def _processes(self) -> Processes | None:
        return current_processes() if self._jax_distributed else None

    def _call(self, verb: str) -> contextlib.AbstractContextManager[Call | None]:
        """With None if this process acts alone."""
        if (processes := self._processes()) is None:
            return contextlib.nullcontext()
        return Call(processes, self._label, verb, self._timeout)

    @contextlib.contextmanager
    def _checking_arguments(self) -> Iterator[None]:
        """A refused call still counts, or this process would stay a call behind the others."""
        try:
            yield
        except Exception:
            with self._call("this call"):
                raise

    def _step(self, step: SupportsIndex) -> int:
        with self._checking_arguments():
            return checked_count("step", step, 0)

    def _change(self, verb: str, change: Callable[[], None]) -> None:
        with self._call(verb) as call, handlers_postponed(), turn(self._native, stacklevel=5):
            call.agree(self._native.wait, lambda _: change()) if call else change()

    def lock(self) -> None:
        """Takes the folder's lock, as the first `save` does, or raises `OSError` if another has it.

        A bucket has no lock, so there it only checks that the folder can be listed. Of two writers
        of one step, at most one succeeds all the same.
        """
        self._change("lock()", self._native.lock)

    def reserve(self, state: Any) -> None:
        """Has a thread get the memory for a copy of `state`, ahead of the first background save.

        That save then blocks no longer than later ones. Only the sizes of the tensors count, and a
        state that has grown since is still saved. It does nothing unless saves are in the
        background. Under `jax.distributed`, it does not wait for the other processes.
        """
        options = save_options(None, True, self._threads, self._limits, None)
        with turn(self._native):
            self._native.reserve(state, options, joint.Division() if self._processes() else None)

    def save(
        self,
        step: SupportsIndex,
        state: Any,
        *,
        metric: SupportsFloat | None = None,
        metadata: Mapping[str, str] | None = None,
        progress: Progress = None,
    ) -> None:
        """Calls `wait`, saves `state`, and once that is committed deletes the steps not to keep.

        The state may change as soon as this returns. Raises `UsageError` if this step or a later
        one exists and is intact. `progress` must not call the manager. Ctrl-C cancels the call.
        Other signals' handlers run just before it returns, and may save the same state again.
        """
        with self._checking_arguments():
            if isinstance(step, Mapping | list | tuple):
                raise TypeError("CheckpointManager.save takes the step first, and then the state")
            number = checked_count("step", step, 0)
            options = save_options(metadata, True, self._threads, self._limits, progress)
            score = None if metric is None else float(metric)
        call = {"step": number, "metric": score, "metadata": dict(metadata or {}) or None}
        interrupted = getattr(self._saving, "call", {})
        is_repeat = all(value in (None, interrupted.get(name)) for name, value in call.items())
        if is_repeat and not self._processes() and self._holds(number, state):
            return
        self._saving.call = call
        try:
            with self._call(f"save({number})") as joined, handlers_postponed(), turn(self._native):
                is_plain = self._is_local and joined is None
                with contextlib.nullcontext() if is_plain else last_save.watch(self._native):
                    self._native.save(number, state, score, options, joined, joint.Division())
        finally:
            self._saving.call = interrupted
            del self, state  # The errors that a store's client handles keep this frame alive.

    def _holds(self, step: int, state: Any) -> bool:
        self.wait()
        with contextlib.suppress(FileNotFoundError):
            found = self._offer(step, None, lambda _, at: _core.checkpoint.holds_state(at, state))
            return found is not None and found[1]
        return False

    def rewind(self, step: SupportsIndex) -> None:
        """Goes back: deletes every step after this one, which itself need not exist.

        Raises `UsageError` if that would leave no step. `rewind(0)` starts the run over.
        """
        number = self._step(step)
        self._change(f"rewind({number})", lambda: self._native.rewind(number))

    def delete(self, step: SupportsIndex) -> None:
        """Deletes one step, damaged or not. Raises `FileNotFoundError` if there is no such step."""
        number = self._step(step)
        self._change(f"delete({number})", lambda: self._native.delete(number))

    def is_saving(self) -> bool:
        """Whether a background save is in flight."""
        return self._native.is_saving()

    def wait(self) -> None:
        """Waits for the background save, and raises its error, once."""
        with turn(self._native):
            self._native.wait()

    def close(self) -> None:
        """Waits likewise, and frees the lock and the copy of the state. A later `save` reopens."""
        with turn(self._native):
            self._native.close()

    def __enter__(self) -> CheckpointManager:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def steps(self) -> list[int]:
        """The committed steps, rising."""
        with turn(self._native):
            return self._native.steps()

    def best_step(self) -> int | None:
        """The step with the best metric, if any has one."""
        with turn(self._native):
            return self._native.best_step()

    def history(self) -> list[StepInfo]:
        """An entry for each of `steps`. `pandas.DataFrame` takes the list as it is."""
        with turn(self._native):
            return [step_info(*row) for row in self._native.history()]

    def step_folder(self, step: SupportsIndex) -> pathlib.Path:
        """Where a step is or would be. `load`, `open` and `restore` take this path.

        For a run at a URL it is a string, since a `Path` would drop a slash.
        """
        import pathlib

        name = os.fsdecode(self._native.step_folder(checked_count("step", step, 0)))
        return pathlib.Path(name) if self._is_local else name  # type: ignore[return-value]

    def restore(
        self,
        like: Any = None,
        *,
        in_place: bool = False,
        step: SupportsIndex | None = None,
        subtree: KeyPath = (),
        allow_missing: bool = False,
        allow_unexpected: bool = False,
        allow_mismatched: bool = False,
        cast: bool = False,
        framework: str | None = None,
        device: Any = None,
        types: Iterable[type] = (),
        progress: Progress = None,
    ) -> tuple[int | None, Any]:
        """The newest intact step and its state, or `(None, like)` if there are no steps.

        It warns of each damaged step that it passes, and raises `CorruptError` if all are damaged.
        With `step` it reads that one and no other; to go on from there, `rewind`. It first raises
        the error of a failed background save. The other options are those of `nestbuf.load`.

        With `in_place` it restores into `like`, as `nestbuf.restore` does. A step is verified
        before the first write, so a damaged one changes nothing. The `allow` options and `cast` are
        that function's too. For its `renames` or its report, give it the reader of `open_latest`.
        """
        options: dict[str, Any] = {
            "in_place": in_place,
            "allow_missing": allow_missing,
            "allow_unexpected": allow_unexpected,
            "allow_mismatched": allow_mismatched,
            "cast": cast,
        }
        if like is None and (given := [name for name, value in options.items() if value]):
            raise UsageError(f"{given[0]} needs a template: pass the state as like")
        if in_place:
            warn_of_copies(like)
        types = tuple(types)

        def use(part: _core.checkpoint.Part, ready: Callable[[], None] | None) -> Any:
            if like is None:
                return load_part(part, like, subtree, framework, device, types)
            loader = Loader(framework, device, types, part.file, like)
            part = part.at(subtree, by_prefix=True)
            return restore_part(part, like, loader, ready=ready, **options).state

        number = None if step is None else self._step(step)
        # All subtrees of a state must come from the same step, even if one of them is damaged.
        verifies = step is None and subtree not in ((), "")
        found = self._read(number, progress, use, verifies)
        if found is None and not in_place:  # Or else a job would fail only once it is resumed.
            live_objects.refuse(live_objects.find(like))
        return found or (None, like)

    def open_latest(
        self,
        *,
        framework: str | None = None,
        device: Any = None,
        types: Iterable[type] = (),
        progress: Progress = None,
    ) -> tuple[int, Reader] | None:
        """Finds the step as `restore` does, but leaves the reading to you or `nestbuf.restore`."""

        def use(part: _core.checkpoint.Part, ready: object) -> Reader:
            return Reader(part, framework, device, types)

        return self._read(None, progress, use, verifies=True)

    def _read(
        self, step: int | None, progress: Progress, use: joint.Use[T], verifies: bool
    ) -> tuple[int, T] | None:
        tried: list[int] = []

        def use_alone(number: int, part: _core.checkpoint.Part) -> T:
            tried.append(number)
            if verifies:
                part.verify()
            return use(part, None)

        def open_step(number: int) -> _core.checkpoint.Shards:
            tried.append(number)
            folder = files.location(self.step_folder(number), self._storage_options)
            options = load_options(True, self._threads, self._limits, progress)
            return _core.checkpoint.Shards(folder, options)

        def read() -> tuple[int, T] | None:
            with self._call("restore()" if step is None else f"restore(step={step})") as call:
                if call is None:
                    return self._offer(step, progress, use_alone)
                self.wait()
                offer = functools.partial(self._offer, step, progress)
                return joint.read(call, step is None, verifies, use, offer, open_step)

        while True:
            try:
                return read()
            except FileNotFoundError:
                # Unlike an open file, an object is gone once a writer has deleted its step.
                if step is not None or not tried or tried[-1] in self.steps():
                    raise
                tried.clear()

    def _offer(
        self, step: int | None, progress: Progress, use: Callable[[int, _core.checkpoint.Part], T]
    ) -> tuple[int, T] | None:
        found: list[tuple[int, T]] = []
        options = load_options(True, self._threads, self._limits, progress)
        with turn(self._native, stacklevel=7):
            self._native.read(
                os.fsencode(self._label),
                step,
                lambda number, part: found.append((number, use(number, part))),
                CorruptError,
                options,
            )
        return found[0] if found else None
