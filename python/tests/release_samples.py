"""What most of the samples in tests/format/release-0.2 hold. Neither side may ever change.

They were written by running this file with a folder. Dtypes are spelled out, since the libraries'
defaults differ between their versions.
"""

import dataclasses
import datetime
import enum
import importlib
import os
import pickle
import random
import sys
import tempfile
import zoneinfo
from pathlib import Path

import numpy as np
from jax_launch import free_port, run_together

import nestbuf

FOLDER = Path(__file__).parents[2] / "tests/format/release-0.2"
GRID = np.arange(12, dtype="f4").reshape(3, 4)


class Activation(str, enum.Enum):
    GELU = "gelu"


@dataclasses.dataclass
class Point:
    x: int


def numpy_values():
    records = np.array([(1, (2, 3), "ab")], [("id", ">i2"), ("at", "f4", (2,)), ("name", "U2")])
    return [
        records,
        records.view(np.recarray),
        np.array([["a", 1], [None, 2.5]], object),
        np.ma.array([1, 2], mask=[0, 1], dtype="i1", fill_value=7),
        np.array([1, 2], "M8[s]"),
        np.array(["a", "é"]),
    ]


def pandas_values():
    import pandas as pd

    def index(*items):
        return pd.Index(items, dtype=object)

    times = pd.DatetimeIndex(np.array(["2024-03-30", "2024-03-31"], "M8[s]"))
    columns = [
        np.array([1.5, np.nan], "f4"),
        pd.Series(["a", (1, None)], dtype=object),
        pd.array(["a", None], "string[python]"),
        pd.array(["a", None], "string[pyarrow]"),
        pd.array([1, None], "Int16"),
        pd.Categorical.from_codes([1, -1], index("b", "a"), ordered=True),
        times.tz_localize("UTC").tz_convert(zoneinfo.ZoneInfo("Europe/Paris")),
        times - times[0],
        times.to_period("D"),
        pd.interval_range(0, 2),
    ]
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis(index(*"abcdefghij"), axis=1)
    frame.attrs["unit"] = "m"
    levels = pd.MultiIndex([index("x"), times], [[0, 0], [1, 0]], names=["key", None])
    return [frame, pd.Series([1, 2], levels, "i1", name="n"), pd.RangeIndex(2, 8, 2), pd.NA, pd.NaT]


def arrow_values():
    import pyarrow as pa

    words = pa.array(["a", None])
    arrays = [
        words,
        words.dictionary_encode(),
        pa.array([True, None]),
        pa.array([1, None], pa.timestamp("ms", "UTC")),
        pa.array([[1, None], None], pa.list_(pa.int8())),
        pa.array([{"x": 1.5}, None]),
        pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
    ]
    table = pa.table(arrays, list("abcdefg"), metadata={"by": "me"})
    return [table, pa.record_batch([words], ["w"]), pa.chunked_array([words]), words]


def scipy_values():
    from scipy import sparse

    dense = np.array([[0, 1.5], [2, 0], [0, 0]])
    names = ["csr_matrix", *(f"{f}_array" for f in ("bsr", "coo", "csc", "dia", "dok", "lil"))]
    return [getattr(sparse, name)(dense) for name in names]


def omegaconf_values():
    from omegaconf import OmegaConf

    return [OmegaConf.create({"rate": 0.5, "again": "${rate}", "sizes": [1, "???"]})]


def torch_values():
    import torch

    weight = torch.tensor(GRID)
    images = torch.arange(16.0).reshape(1, 2, 2, 4).to(memory_format=torch.channels_last)
    return [weight, weight.T, images, torch.eye(2).to_sparse()]


VALUES = {
    "numpy": numpy_values,
    "pandas": pandas_values,
    "arrow": arrow_values,
    "scipy": scipy_values,
    "omegaconf": omegaconf_values,
    "torch": torch_values,
}


# The models below compute with small binary fractions, which every processor gets exactly.


def loss_of(weight, batch):
    import torch

    return (weight * (batch + torch.randint(8, (2,)))).sum()


def optimizer_of(model):
    import torch

    optimizer = torch.optim.SGD(model.parameters(), lr=1, momentum=0.5)
    return optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)


def live_objects(steps):
    """A run's objects after that many steps, each of which draws from every generator."""
    import torch

    model = torch.nn.ParameterDict({"weight": torch.zeros(2)})
    optimizer, scheduler = optimizer_of(model)
    generators = torch.Generator().manual_seed(1), np.random.default_rng(2), random.Random(3)
    for seed in (torch.manual_seed, np.random.seed, random.seed):
        seed(0)
    objects = model, optimizer, scheduler, generators, nestbuf.GlobalRandomState()
    for _ in range(steps):
        take_step(objects)
    return objects


def take_step(objects):
    import torch

    model, optimizer, scheduler, (own_torch, own_numpy, own_python), _ = objects
    optimizer.zero_grad()
    loss_of(model["weight"], 1).backward()
    optimizer.step()
    scheduler.step()
    draws = torch.rand((), generator=own_torch).item(), own_numpy.random(), own_python.random()
    return model["weight"].tolist(), draws, np.random.rand(), random.random()


def run_trainer(folder, steps, resume=None):
    import torch
    import transformers

    from nestbuf.integrations.transformers import Trainer

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(2))

        def forward(self, labels):
            return {"loss": loss_of(self.weight, labels)}

    options = {"per_device_train_batch_size": 1, "max_grad_norm": 0, "use_cpu": True}
    arguments = transformers.TrainingArguments(
        folder, max_steps=steps, save_steps=2, report_to="none", disable_tqdm=True, **options
    )
    model, data = Model(), [{"labels": torch.tensor([i, 1.0])} for i in range(4)]
    Trainer(model, arguments, train_dataset=data, optimizers=optimizer_of(model)).train(resume)
    return model.weight.tolist()


def run_lightning(epochs, resume=None, save=None):
    import lightning
    import torch
    from lightning.pytorch.callbacks import ModelCheckpoint

    from nestbuf.integrations.lightning import CheckpointIO, KeepRandomState

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(2))

        def training_step(self, batch):
            return loss_of(self.weight, batch)

        def configure_optimizers(self):
            return tuple([each] for each in optimizer_of(self))

    torch.manual_seed(0)
    model, saver = Model(), [ModelCheckpoint(save.parent, save.stem)] if save else []
    lightning.Trainer(
        max_epochs=epochs,
        plugins=[CheckpointIO()],
        callbacks=[KeepRandomState(), *saver],
        accelerator="cpu",
        logger=False,
        enable_checkpointing=bool(save),
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(model, torch.utils.data.DataLoader(torch.eye(2)), ckpt_path=resume)
    return model.weight.tolist()


def state_of_rank(rank):
    """For the DCP writer on two ranks: slices by columns, a tie, and entries that differ."""
    import torch
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import Shard, distribute_tensor

    grid = distribute_tensor(torch.tensor(GRID), init_device_mesh("cpu", (2,)), [Shard(1)])
    return {"grid": grid, "tied": grid, "seen": 10 + rank, "own": {f"of {rank}": torch.ones(1)}}


def pickles():
    point = Point(1)
    point.extra = 2
    time = datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone.utc)
    return {
        "schema": nestbuf.Schema({"point": Point(0)}),
        "step_info": nestbuf.StepInfo(1, 0.5, time, 9, {"by": "me"}, True, ""),
        "differences": list(nestbuf.diff({"a": 1}, {"a": 3, "b": 0})),
        "member": nestbuf.loads(nestbuf.dumps(Activation.GELU)),
        "descriptor": nestbuf.tree_structure(point, dataclass_is_leaf=False),
        "limits": nestbuf.Limits(max_expansion=5),
    }


def _save_with_dcp(folder, port, rank):
    import torch.distributed as dist
    import torch.distributed.checkpoint as dcp

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
    dcp.save(state_of_rank(rank), storage_writer=nestbuf.distributed.Writer(folder, step=1))
    dist.destroy_process_group()


def _save_with_jax(folder, port, rank):
    import jax

    address = f"127.0.0.1:{port}"
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
    sharding = jax.NamedSharding(jax.make_mesh((4,), ("x",)), jax.sharding.PartitionSpec(None, "x"))
    grid = jax.make_array_from_callback(GRID.shape, sharding, GRID.__getitem__)
    with nestbuf.CheckpointManager(folder) as manager:
        manager.save(1, {"grid": grid, "tied": grid, "step": 1}, metric=0.5)


def freeze(folder):
    (folder / "values").mkdir()
    for name, values in VALUES.items():
        nestbuf.save(folder / f"values/{name}.nestbuf", values())
    nestbuf.save(folder / "live-objects.nestbuf", live_objects(2))
    (folder / "objects.pickle").write_bytes(pickle.dumps(pickles(), 4))
    for job in ("dcp", "jax"):
        ranks = [[folder / f"{job}-run", job, port, r] for port in [free_port()] for r in "01"]
        run_together(Path(__file__).name, ranks)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # Both trainers record their folder.
        run_trainer("run", 2)
        run_lightning(1, save=Path("lightning.ckpt"))
        os.renames("run/checkpoint-2", folder / "trainer/checkpoint-2")
        os.rename("lightning.ckpt", folder / "lightning.ckpt")


if __name__ == "__main__":
    if len(sys.argv) == 2:  # Under its own name, which the pickles record.
        importlib.import_module("release_samples").freeze(Path(sys.argv[1]).resolve())
    else:
        folder, job, port, rank = sys.argv[1:]
        {"dcp": _save_with_dcp, "jax": _save_with_jax}[job](folder, port, int(rank))
