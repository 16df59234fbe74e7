"""A drop-in for Hugging Face's `Trainer`. docs/transformers.md has the whole story."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import modeling_utils, trainer_utils
from transformers.utils import import_utils

from .. import _core
from .._checkpoint.save_load import dumps, load, loads, save, save_options
from .._errors import CorruptError, UnsupportedError
from .._values.live import GlobalRandomState
from . import _trainer_folders as folders

__all__ = ["Trainer"]

_TESTED = "5.27"
# The private methods of the stock Trainer that this one overrides or calls.
_HOOKS = (
    "_finalize_training",
    "_get_output_dir",
    "_load_optimizer_and_scheduler",
    "_load_rng_state",
    "_load_scaler",
    "_maybe_log_save_evaluate",
    "_push_from_checkpoint",
    "_run_epoch",
    "_save_checkpoint",
    "_save_optimizer_and_scheduler",
    "_save_rng_state",
    "_save_scaler",
)
_Stock: Any = transformers.Trainer


def _changed(fault: str) -> UnsupportedError:
    return UnsupportedError(
        f"the Trainer of transformers {transformers.__version__} {fault}; nestbuf's Trainer is "
        f"tested with transformers {_TESTED}"
    )


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    attributes = vars(owner)
    before = {name: attributes[name]} if name in attributes else {}
    attributes[name] = value
    try:
        yield
    finally:
        del attributes[name]
        attributes.update(before)


class _Draft:
    """A checkpoint in the making, with the files that are still to be written into its folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.states: dict[str, Any] = {}
        self.metadata: dict[str, dict[str, str]] = {}

    def taking_weights(self) -> contextlib.AbstractContextManager[None]:
        """Lets `save_pretrained` tie, rename and shard the weights, but not write them."""
        write = vars(modeling_utils).get("safe_save_file")
        if write is None:
            return contextlib.nullcontext()

        def take(tensors: Any, filename: str, metadata: Any = None) -> None:
            file = Path(filename)
            if file.parent == self.folder:
                self.states[file.name], self.metadata[file.name] = dict(tensors), metadata or {}
            else:  # Another thread saves a model.
                write(tensors, filename, metadata=metadata)

        return _replaced(modeling_utils, "safe_save_file", take)


class Trainer(_Stock):  # type: ignore[misc]
    """Takes what `transformers.Trainer` takes. Its checkpoints are atomic, checked and not pickled.

    background: whether training goes on while a checkpoint is written, from a copy in host memory.
        By default it does, unless a callback or a subclass may expect the folder to be there.

    Raises `UnsupportedError` for a sharded model, or if transformers lacks a hook it needs.
    """

    def __init__(self, *args: Any, background: bool | None = None, **kwargs: Any) -> None:
        if gone := [name for name in _HOOKS if not hasattr(_Stock, name)]:
            raise _changed(f"has no {', '.join(gone)}")
        self._background = background
        self._draft: _Draft | None = None
        self._snapshot: _core.checkpoint.Snapshot | None = None
        self._writing: Future[None] | None = None
        self._damaged: set[str] = set()
        # Inside the loop's own save, the folders that were handed to callbacks, and their files.
        self._handed_out: dict[Path, Any] | None = None
        super().__init__(*args, **kwargs)
        if (
            self.is_deepspeed_enabled
            or self.is_fsdp_enabled
            or self.is_distributed_loading_by_transformers
            or import_utils.is_sagemaker_mp_enabled()
        ):
            raise UnsupportedError(
                "nestbuf's Trainer saves whole models, and not those of DeepSpeed, FSDP, tensor "
                "parallelism or SageMaker: use the stock Trainer, or nestbuf.distributed"
            )
        if self.args.device.type not in ("cpu", "cuda", "xpu", "mps"):
            raise UnsupportedError(f"nestbuf cannot save the random state of {self.args.device}")

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        """`resume_from_checkpoint=True` takes the newest checkpoint that is intact.

        Raises `CorruptError` if none is, or if the one that is named is damaged.
        """
        self._damaged = set()
        self._on_writers(self._workspace(self.args.output_dir).clear)
        if resume_from_checkpoint is True:
            resume_from_checkpoint = self._newest_intact()
        elif resume_from_checkpoint and os.path.isdir(resume_from_checkpoint):
            self._check(resume_from_checkpoint, is_named=True)
        try:
            return super().train(resume_from_checkpoint, *args, **kwargs)
        finally:
            self._snapshot = None
            self.wait_for_checkpoint()

    def wait_for_checkpoint(self) -> None:
        """Returns once this process has written its last checkpoint, or raises what stopped it."""
        if self._writing is not None:
            self._writing.exception()  # If Ctrl-C ends this wait, the next one takes it up.
            writing, self._writing = self._writing, None
            writing.result()

    # All processes call these in the same order. Only those with `should_save` touch the folders.

    def _gathered(self, value: Any) -> list[Any]:
        values = [value] * self.args.world_size
        if len(values) > 1:
            torch.distributed.all_gather_object(values, value)
        return values

    def _on_writers(self, work: Callable[[], Any]) -> Any:
        """Every process gets the first one's result, or raises the error that any of them met."""
        result = error = None
        try:
            result = work() if self.args.should_save else None
        except Exception as caught:
            error = caught
        outcomes = self._gathered((result, error))
        for each in (error, *(theirs for _, theirs in outcomes)):
            if each is not None:
                raise each
        return outcomes[0][0]

    def _workspace(self, run: str) -> folders.Workspace:
        return folders.Workspace(run, self.args.process_index)

    def _check(self, folder: str, is_named: bool) -> None:
        self._on_writers(lambda: folders.check(Path(folder), is_named))

    # Resuming.

    def _newest_intact(self) -> Any:
        run, faults = self.args.output_dir, []
        for name in self._on_writers(lambda: folders.newest_first(run)):
            try:
                self._check(os.path.join(run, name), is_named=False)
            except CorruptError as fault:
                faults.append(str(fault))
                self._damaged.add(name)
                continue
            for each in faults:
                warnings.warn(f"resuming from {name}, past {each}", stacklevel=3)
            return os.path.join(run, name)
        if faults:
            raise CorruptError("\n".join([f"{run}: no checkpoint is intact", *faults]))
        return True  # The stock Trainer says that there is none.

    def _load_into(self, checkpoint: str | None, name: str, target: Any) -> bool:
        """False if it is left to the stock Trainer, which saved this state."""
        if checkpoint is None or folders.has_stock_file(Path(checkpoint), name):
            return False
        if target is not None and (file := Path(checkpoint, f"{name}.nestbuf")).exists():
            target.load_state_dict(load(file, device="cpu"))
        return True

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        if self._load_into(checkpoint, "optimizer", self.optimizer):
            self._load_into(checkpoint, "scheduler", self.lr_scheduler)
        else:
            super()._load_optimizer_and_scheduler(checkpoint)

    def _load_scaler(self, checkpoint: str | None) -> None:
        if not self._load_into(checkpoint, "scaler", self.accelerator.scaler):
            super()._load_scaler(checkpoint)

    def _load_rng_state(self, checkpoint: str | None) -> None:
        name = self._random_state_name(self.args.process_index)
        if not self._load_into(checkpoint, name, GlobalRandomState()):
            super()._load_rng_state(checkpoint)

    def _random_state_name(self, rank: int) -> str:
        return "rng_state" if self.args.world_size <= 1 else f"rng_state_{rank}"

    def _run_epoch(self, *args: Any, **kwargs: Any) -> None:
        # The stock loop takes one step too many when it resumes from a run's very last checkpoint.
        if self.state.global_step >= self.state.max_steps > 0:
            self.control.should_training_stop = True
        else:
            super()._run_epoch(*args, **kwargs)

    # Saving.

    def _overrides(self, *names: str) -> bool:
        owners = (self, *(cls for cls in type(self).__mro__ if cls not in (Trainer, _Stock)))
        return any(name in vars(owner) for owner in owners for name in names)

    def _needs_folder_at_once(self) -> bool:
        # Outside the loop, the caller may be the handler of SIGTERM.
        if self._handed_out is None or self.args.push_to_hub:
            return True
        if self._background is not None:
            return not self._background
        return self._overrides("_save_checkpoint", "_maybe_log_save_evaluate") or any(
            getattr(callback.on_save, "__func__", None) is not transformers.TrainerCallback.on_save
            for callback in self.callback_handler.callbacks
        )

    def _has_plain_weights(self) -> bool:
        """Whether they are all in memory, and no code but the stock one sees their files."""
        model = self.accelerator.unwrap_model(self.model, keep_torch_compile=False)
        saver = getattr(getattr(model, "save_pretrained", None), "__func__", None)
        return (
            saver is transformers.PreTrainedModel.save_pretrained
            and getattr(model, "hf_quantizer", None) is None
            and not {"cpu", "disk"} & set((getattr(model, "hf_device_map", None) or {}).values())
            and not self._overrides("save_model", "_save")
        )

    def _maybe_log_save_evaluate(self, *args: Any, **kwargs: Any) -> None:
        handed_out: dict[Path, Any] = {}
        with _replaced(self, "_handed_out", handed_out):
            super()._maybe_log_save_evaluate(*args, **kwargs)
            saves = self.args.should_save and self.args.save_strategy != "no"
            if saves and self._snapshot is None and not self._needs_folder_at_once():
                self._prepare_snapshot()
        for folder, files in handed_out.items():
            # What callbacks have added or changed, in any process, belongs to the checkpoint.
            self._gathered(None)
            if self.args.should_save and folder.is_dir() and folders.files_in(folder) != files:
                folders.seal(folder)

    def _prepare_snapshot(self) -> None:
        """Has a thread touch the memory for the copy, which can take longer than the copy does."""
        held = list(self.model.parameters()) if self._has_plain_weights() else []
        if not self.args.save_only_model:
            held += _core.tree_leaves(list(getattr(self.optimizer, "state", {}).values()))
        size = sum(each.numel() * each.element_size() for each in held if torch.is_tensor(each))
        self._snapshot = _core.checkpoint.Snapshot()
        self._start(self._snapshot.reserve, size)

    def _start(self, work: Callable[..., None], *args: Any) -> None:
        thread = ThreadPoolExecutor(1, "nestbuf")
        self._writing = thread.submit(work, *args)
        thread.shutdown(wait=False)

    def _save_checkpoint(self, model: Any, trial: Any, *args: Any, **kwargs: Any) -> None:
        self._on_writers(self.wait_for_checkpoint)
        ranks = self._gathered((self._needs_folder_at_once(), dumps(GlobalRandomState())))
        waits = any(needs_folder for needs_folder, _ in ranks)
        run, name = self._get_output_dir(trial=trial), f"checkpoint-{self.state.global_step}"
        workspace = self._workspace(run)
        draft = _Draft(workspace.path / name)
        if not self.args.save_only_model:
            for rank, (_, random_state) in enumerate(ranks):
                draft.states[f"{self._random_state_name(rank)}.nestbuf"] = loads(random_state)

        workspace.clear()
        try:
            with contextlib.ExitStack() as stack:
                stack.enter_context(_replaced(self, "_draft", draft))
                place = str(workspace.path)
                stack.enter_context(_replaced(self, "_get_output_dir", lambda trial: place))
                stack.enter_context(_replaced(self, "_push_from_checkpoint", lambda folder: None))
                if not waits and self._has_plain_weights():
                    stack.enter_context(draft.taking_weights())
                super()._save_checkpoint(model, trial, *args, **kwargs)
            best = os.path.join(run, f"checkpoint-{self.state.best_global_step}")
            if self.state.best_global_step == self.state.global_step or os.path.isdir(best):
                self.state.best_model_checkpoint = best
            if self.args.should_save:
                self._write(draft, workspace, waits)
        except BaseException:
            if self._writing is None:
                workspace.clear()
            raise

        if waits:
            folder = workspace.run / name
            files = self._on_writers(lambda: folders.files_in(folder))
            if self._handed_out is not None:
                self._handed_out[folder] = files
            if self.args.push_to_hub:
                self._push_from_checkpoint(os.path.join(run, name))

    def _write(self, draft: _Draft, workspace: folders.Workspace, waits: bool) -> None:
        folder = draft.folder
        if not (folder / folders.STATE).exists():
            raise _changed("did not save where `_get_output_dir` told it to")
        self.state.save_to_json(str(folder / folders.STATE))
        (folder / "training_args.bin").unlink(missing_ok=True)
        # A subclass of the arguments may hold anything that pickle takes.
        arguments = json.dumps(self.args.to_dict(), indent=2, default=str, skipkeys=True)
        (folder / folders.ARGUMENTS).write_text(arguments, encoding="utf-8")
        self._damaged.discard(folder.name)
        best = os.path.basename(self.state.best_model_checkpoint or folder.name)
        limit = self.args.save_total_limit or 0

        def finish(writes: list[Callable[[], None]]) -> None:
            try:
                for write in writes:
                    write()
                workspace.publish(folder.name)
                if limit > 0:
                    workspace.remove(self._surplus(workspace.run, limit, {folder.name, best}))
            finally:
                workspace.clear()

        if waits:
            finish([functools.partial(save, folder / n, s) for n, s in draft.states.items()])
            return
        snapshot = self._snapshot = self._snapshot or _core.checkpoint.Snapshot()
        snapshot.take(draft.states, save_options(None, True, 0, None, None))
        writes = [
            functools.partial(snapshot.write, n, bytes(folder / n), draft.metadata.get(n, {}))
            for n in draft.states
        ]
        self._start(finish, writes)

    def _surplus(self, run: Path, limit: int, kept: set[str]) -> list[str]:
        """In the stock Trainer's order, but a damaged checkpoint never displaces an intact one."""
        ordered = [
            Path(each).name for each in trainer_utils.sort_checkpoints(str(run), use_mtime=True)
        ]
        others = sorted((n for n in ordered if n not in kept), key=lambda n: n not in self._damaged)
        return others[: max(len(ordered) - limit, 0)]

    def _add(self, output_dir: str, name: str, owner: Any) -> None:
        if owner is None or not self.args.should_save:
            return
        if self._draft is None:
            save(Path(output_dir, f"{name}.nestbuf"), owner.state_dict())
        else:
            self._draft.states[f"{name}.nestbuf"] = owner.state_dict()

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        self._add(output_dir, "optimizer", self.optimizer)
        self._add(output_dir, "scheduler", self.lr_scheduler)
        if self.args.should_save:
            folders.write_notices(Path(output_dir))

    def _save_scaler(self, output_dir: str) -> None:
        self._add(output_dir, "scaler", self.accelerator.scaler)

    def _save_rng_state(self, output_dir: str) -> None:
        if self._draft is None:  # A draft has those of all processes already.
            os.makedirs(output_dir, exist_ok=True)
            name = self._random_state_name(self.args.process_index)
            save(Path(output_dir, f"{name}.nestbuf"), GlobalRandomState())

    def _finalize_training(self, trial: Any, *args: Any, **kwargs: Any) -> Any:
        self._on_writers(self.wait_for_checkpoint)
        best = self.state.best_model_checkpoint
        keeps_only_best = self.args.save_total_limit == 1
        if best is not None and (self.args.load_best_model_at_end or keeps_only_best):
            self._check(best, is_named=True)
        if best is not None and keeps_only_best:  # The stock Trainer would go file by file.
            workspace = self._workspace(self._get_output_dir(trial))
            kept = {os.path.basename(best)}
            self._on_writers(lambda: workspace.remove(self._surplus(workspace.run, 1, kept)))
            workspace.clear()
        return super()._finalize_training(trial, *args, **kwargs)
