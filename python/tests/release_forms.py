"""What tests/format/release-0.2/forms holds. Neither side may ever change.

It was written by running this file with a folder, which it makes.
"""

import collections
import contextlib
import dataclasses
import enum
import functools
import importlib
import os
import pickle
import posixpath
import sys
import types
import warnings
import zoneinfo
from pathlib import Path
from unittest import mock

import numpy as np

import nestbuf

FOLDER = Path(__file__).parents[2] / "tests/format/release-0.2/forms"


class Activation(enum.Enum):
    GELU = 1


@dataclasses.dataclass
class Sizes:
    width: int


def tensor_attributes():
    import torch

    plain, parameter = torch.tensor([1.0, 2.0]), torch.nn.Parameter(torch.tensor([3.0]))
    plain.scale = 0.5
    parameter.tags, parameter.shared = {"axes": [0, 1], "name": "w"}, True
    return [plain, parameter]


@functools.cache
def _registered_pair(framework, has_keys):
    """A class that only this framework's pytree registry knows."""
    cls = type(f"{framework}{'Keyed' * has_keys}Pair", (), {"__module__": __name__})
    if framework == "Jax":
        import jax.tree_util as library
    else:
        import torch.utils._pytree as library

    def make(b, a, unit):
        vars(pair := cls()).update(b=b, a=a, unit=unit)
        return pair

    def split(pair):
        return [pair.b, pair.a], pair.unit

    def with_keys(pair):
        return [(library.GetAttrKey(name), getattr(pair, name)) for name in "ba"], pair.unit

    keyed = with_keys if has_keys else None
    if framework == "Jax":
        library.register_pytree_node(cls, split, lambda unit, xs: make(*xs, unit), keyed)
    else:
        join = lambda xs, unit: make(*xs, unit)  # noqa: E731
        library.register_pytree_node(cls, split, join, flatten_with_keys_fn=keyed)
    return make


def pytrees():
    makers = [_registered_pair(name, keys) for name in ("Jax", "Torch") for keys in (False, True)]
    return [make(np.int8([1, 2]), [1.5], "m") for make in makers]


def pandas_values():
    import pandas as pd
    import pyarrow as pa

    time = pd.Timestamp("2024-03-31 12:00").as_unit("s")
    return [
        time,
        pd.Timestamp("2024-03-31 12:00:00.000000001", tz=zoneinfo.ZoneInfo("Europe/Paris")),
        pd.Timedelta(1500, "ms").as_unit("ms"),
        pd.Period("2024-03", "M"),
        pd.Interval(0, 2, "left"),
        pd.Interval(time, time, "both"),
        pd.Series([1, None], dtype=pd.ArrowDtype(pa.int16())),
        pd.Series([["a"], None], dtype=pd.ArrowDtype(pa.list_(pa.string()))),
    ]


def configs():
    from omegaconf import OmegaConf

    whole = OmegaConf.create({"rate": 0.5, "model": {"rate": "${rate}"}})
    OmegaConf.set_readonly(whole.model, True)
    return [OmegaConf.create([1, "${0}", {"a": "???"}]), whole.model]


def batches():
    from transformers import BatchEncoding, BatchFeature

    return [BatchEncoding({"ids": [[1, 2]]}), BatchFeature({"pixels": np.uint8([3])})]


def factories():
    return [collections.defaultdict(lambda: 7, a=1)]


def keys():
    import jax

    level = enum.IntEnum("Level", "LOW HIGH")
    name = enum.Enum("Name", {"GELU": "gelu"}, type=str)
    return [{level.HIGH: 0, name.GELU: 1}, jax.random.key(7)]


VALUES = {
    "tensor-attributes": tensor_attributes,
    "pytrees": pytrees,
    "pandas": pandas_values,
    "configs": configs,
    "batches": batches,
    "keys": keys,
    "factories": factories,
}
HASHED = [name for name in VALUES if name != "factories"]  # A function has no stable digest.


def digests_of(values):
    return [f"{nestbuf.structural_hash(values, check):032x}" for check in (False, True)]


def lightning_checkpoint():
    return {"hyper_parameters": {"activation": Activation.GELU, "sizes": Sizes(3)}}


@contextlib.contextmanager
def script():
    """Stands in for a script that has a cached function, and gives that function."""
    module = types.ModuleType("__main__")
    exec("import nestbuf\n@nestbuf.cached(maxsize=3)\ndef square(x): return x * x", vars(module))
    with mock.patch.dict(sys.modules, __main__=module):
        yield module.square


def differences():
    return nestbuf.diff({"a": np.float32([1, 2])}, {"a": np.float32([1, 4]), "b": 0})


def _write_pickles(folder):
    import equinox

    class Layer(equinox.Module):
        activation: object

    os.chdir(folder)
    name = "/proc/self/cwd/replay.nestlog"  # A log is pickled by its absolute path.
    with nestbuf.Log(name, "a", framework="numpy", types=[Sizes]) as log, script() as square:
        log.append(Sizes(3))
        objects = {
            "log": log,
            "random_state": nestbuf.GlobalRandomState(),
            "differences": differences(),
            "cached": nestbuf.cached(posixpath.basename, ignore="os.environ"),
            "cached_in_script": square,
            "function": nestbuf.loads(nestbuf.dumps(Layer(lambda x: x))).activation,
            "factory": nestbuf.loads(nestbuf.dumps(factories()[0])),
        }
        Path("objects.pickle").write_bytes(pickle.dumps(objects, 4))


@contextlib.contextmanager
def _damaged(step_folder):
    (part,) = step_folder.glob("part-*")
    whole = part.read_bytes()
    part.write_bytes(whole[:-1])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
    part.write_bytes(whole)


def _write_marked_run(folder):
    """Step 2 was passed over and step 9 was bypassed. Both can be read again."""
    with nestbuf.CheckpointManager(folder, background=False) as manager:

        def save(step):
            manager.save(step, np.int8([step]))

        save(1)
        save(2)
        with _damaged(manager.step_folder(2)):
            manager.restore()
            save(9)
        manager.delete(1)
        with _damaged(manager.step_folder(9)):
            save(3)
    (folder / ".lock").unlink()


def freeze(folder):
    from nestbuf.integrations.lightning import CheckpointIO

    folder.mkdir()
    with open(folder / "digests.txt", "w") as table:
        for name in HASHED:
            print(name, *digests_of(VALUES[name]()), file=table)
    for name, values in VALUES.items():
        nestbuf.save(folder / f"{name}.nestbuf", values())
    CheckpointIO().save_checkpoint(lightning_checkpoint(), folder / "lightning.ckpt")
    _write_marked_run(folder / "marked-run")
    _write_pickles(folder)


if __name__ == "__main__":  # Under its own name, which the pickles record.
    importlib.import_module("release_forms").freeze(Path(sys.argv[1]).resolve())
