"""The `checkpoint-N` folders of Hugging Face's Trainer: checking, publishing and removing them."""

from __future__ import annotations

import contextlib
import errno
import fnmatch
import io
import json
import os
import re
import shutil
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from .. import _core
from .._checkpoint.save_load import open as open_model
from .._errors import CorruptError, Error, UsageError

CHECKSUMS = "checksums.nestbuf"
ARGUMENTS = "training_args.json"
STATE = "trainer_state.json"
_UNFINISHED_MARK = "checkpoint-is-incomplete.txt"  # From the stock Trainer's handler of SIGTERM.
_TRAINERS_FILES = (
    *(
        f"{name}.{end}"
        for name in ("optimizer", "scheduler", "scaler")
        for end in ("pt", "nestbuf")
    ),
    *("rng_state*", "training_args.*", "*model*.safetensors*", "*_model*.bin*"),
    *(CHECKSUMS, _UNFINISHED_MARK),
)


def _notice() -> bytes:
    """An archive with no pickle. `torch.load` refuses its byte order, and quotes it as it does."""
    text = (
        "\n\nThis file holds no state: that is in the .nestbuf file of the same name. Resume from "
        "this checkpoint with nestbuf.integrations.transformers.Trainer, or read that file with "
        "nestbuf.load.\n"
    )
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(zipfile.ZipInfo("notice/version"), "3\n")
        archive.writestr(zipfile.ZipInfo("notice/byteorder"), text)
    return data.getvalue()


def write_notices(folder: Path) -> None:
    """Without these two files, the stock Trainer would resume with a new optimizer, in silence."""
    for name in ("optimizer.pt", "scheduler.pt"):
        (folder / name).write_bytes(_notice())


def has_stock_file(folder: Path, name: str) -> bool:
    """If ours is there too, the stock Trainer has since saved the same step over it."""
    notice = _notice()
    return any(
        file.is_file() and (file.stat().st_size != len(notice) or file.read_bytes() != notice)
        for file in (folder / f"{name}.pt", folder / f"{name}.pth")
    )


def newest_first(run: str) -> list[str]:
    steps = (re.fullmatch(r"checkpoint-(\d+)", name) for name in os.listdir(run))
    ordered = sorted(((int(step[1]), step[0]) for step in steps if step), reverse=True)
    return [name for _, name in ordered if os.path.isdir(os.path.join(run, name))]


def files_in(folder: Path) -> dict[str, tuple[int, int, int]]:
    """Each file's name within the folder, and what changes when it is written."""
    files = {path: path.stat() for path in sorted(folder.rglob("*")) if path.is_file()}
    return {
        str(path.relative_to(folder)): (status.st_ino, status.st_size, status.st_mtime_ns)
        for path, status in files.items()
    }


def seal(folder: Path) -> None:
    """Puts the folder's files on the disk, and then their checksums."""
    for path in folder.rglob("*"):
        if not path.is_symlink():
            _core.checkpoint.sync(bytes(path))
    _core.checkpoint.write_checksums(bytes(folder), list(map(os.fsencode, files_in(folder))))


def check(folder: Path, is_named: bool) -> None:
    """Raises `CorruptError` unless the folder is a whole checkpoint, ours or the stock Trainer's.

    One that the user has named may lack files that a user might have deleted on purpose.
    """
    if (folder / CHECKSUMS).exists():
        _core.checkpoint.verify_checksums(bytes(folder))
        return
    if not (folder / STATE).exists() and newest_first(str(folder)):
        raise UsageError(
            f"{folder} is a whole run: name one of its checkpoint-N folders, or pass "
            "resume_from_checkpoint=True for the newest"
        )
    lacks = None
    if (folder / ARGUMENTS).exists() or any(folder.glob("*.nestbuf")):
        lacks = CHECKSUMS
    elif (folder / "optimizer.pt").exists() != (folder / "scheduler.pt").exists():
        lacks = "optimizer.pt or scheduler.pt"
    if lacks and not is_named:
        raise CorruptError(f"{folder}: it lacks {lacks}; name the folder to resume all the same")
    if lacks:
        warnings.warn(f"{folder} lacks {lacks}", stacklevel=2)
    _check_without_checksums(folder)


@contextlib.contextmanager
def _parsing(file: Path) -> Iterator[None]:
    """Whatever a parser trips over is damage. Trouble with the machine is not."""
    try:
        yield
    except Exception as error:
        code = getattr(error, "errno", None)
        if isinstance(error, Error | MemoryError) or code not in (None, errno.ENOENT, errno.EINVAL):
            raise
        raise CorruptError(f"{file}: unfinished or damaged: {error}") from None


def _check_without_checksums(folder: Path) -> None:
    for file in (folder / STATE, *folder.glob("*config.json")):  # The state is written last.
        with _parsing(file):
            json.loads(file.read_bytes())
    if (folder / _UNFINISHED_MARK).exists():
        raise CorruptError(f"{folder}: unfinished: it holds {_UNFINISHED_MARK}")
    weights = [*folder.rglob("*model*.safetensors*"), *folder.rglob("*_model*.bin*")]
    if not weights:
        raise CorruptError(f"{folder}: it has no weights")
    for file in weights:
        if file.name.endswith((".safetensors", ".safetensors.index.json")):
            with _parsing(file):
                open_model(file).close()
    for pattern in ("optimizer.pt", "scheduler.pt", "scaler.pt", "rng_state*.pth"):
        for file in folder.glob(pattern):
            with _parsing(file), zipfile.ZipFile(file) as archive:
                # PyTorch can be told to leave the checksums out.
                if any(member.CRC for member in archive.infolist()) and archive.testzip():
                    raise CorruptError(f"{file}: damaged: it does not match its checksums")


class Workspace:
    """A folder of one process inside a run, where checkpoints are made and taken apart unseen.

    Its name starts with `_`, which keeps it out of the Trainer's uploads to the Hub.
    """

    def __init__(self, run: str, rank: int) -> None:
        self.run = Path(run).absolute()
        self.path = self.run / f"_nestbuf-unfinished-{rank}"
        self._replaced = self.path / "replaced"

    def clear(self) -> None:
        """Removes it. A checkpoint that a killed process was just replacing is put back."""
        for old in self._replaced.glob("*"):
            if not (self.run / old.name).exists():
                old.rename(self.run / old.name)
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self.path)

    def publish(self, name: str) -> None:
        """Seals the folder of this name, and moves it into the run."""
        draft, target = self.path / name, self.run / name
        # As under the stock Trainer, an existing folder keeps its permissions and other files.
        if target.is_dir():
            shutil.copystat(target, draft)
        for old in target.glob("*"):
            if (new := draft / old.name).exists():
                shutil.copystat(old, new)
                new.touch()
            elif not any(fnmatch.fnmatch(old.name, each) for each in _TRAINERS_FILES):
                (shutil.copytree if old.is_dir() else shutil.copy2)(old, new)
        seal(draft)
        try:
            draft.rename(target)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            self._replaced.mkdir()
            target.rename(self._replaced / name)
            draft.rename(target)
        _core.checkpoint.sync(bytes(self.run))

    def remove(self, names: Iterable[str]) -> None:
        """Each checkpoint disappears at once. Its files go with the next `clear`."""
        for name in names:
            if not (self.run / name).is_symlink():
                (self.path / "removed").mkdir(parents=True, exist_ok=True)
                with contextlib.suppress(FileNotFoundError):  # Another node may share the folder.
                    (self.run / name).rename(self.path / "removed" / name)
