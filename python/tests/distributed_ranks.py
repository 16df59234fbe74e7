"""What the ranks of test_distributed.py do.

As a program it imports PyTorch once, and then forks a process group for each line of its input.
"""

import contextlib
import json
import os
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter, OrderedDict
from pathlib import Path

import pytest
import torch
import torch._dynamo  # An optimizer would import it in each rank.
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor

import nestbuf
from nestbuf.distributed import Reader, Writer

MIB = 1 << 20


def mesh_of(*shape):
    return init_device_mesh("cpu", shape or (dist.get_world_size(),))


def whole(state):
    def join(leaf):
        if isinstance(leaf, DTensor):
            leaf = leaf.full_tensor()
        return leaf.clone() if isinstance(leaf, torch.Tensor) else leaf

    return nestbuf.tree_map(join, state)


def assert_same(actual, expected):
    assert nestbuf.structural_equal(actual, expected), f"{actual}\nis not\n{expected}"


class Trainer:
    """Among 4 ranks, 10 rows split unevenly, and 2 rows leave two ranks with none."""

    def __init__(self, seed, split=0):
        torch.manual_seed(seed)
        layers = torch.nn.Linear(6, 10), torch.nn.Tanh(), torch.nn.Linear(10, 2)
        self.model = torch.nn.Sequential(*layers).double()
        self.model.register_buffer("seen", torch.zeros(3))
        fully_shard(
            self.model, mesh=mesh_of(), shard_placement_fn=lambda p: Shard(min(split, p.ndim - 1))
        )
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=0.01 * (1 + seed))
        self.schedule = torch.optim.lr_scheduler.MultiStepLR(self.optimizer, [1, 3])
        self.step = 0

    def train(self, steps):
        for _ in range(steps):
            batch = torch.randn(5, 6, generator=torch.Generator().manual_seed(self.step)).double()
            self.model(batch).square().sum().backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.schedule.step()
            self.model.seen += 1
            self.step += 1

    def state_dict(self):
        model, optimizer = get_state_dict(self.model, self.optimizer)
        schedule = self.schedule.state_dict()
        return {"model": model, "optimizer": optimizer, "schedule": schedule, "step": self.step}

    def load_state_dict(self, state):
        set_state_dict(
            self.model,
            self.optimizer,
            model_state_dict=state["model"],
            optim_state_dict=state["optimizer"],
        )
        self.schedule.load_state_dict(state["schedule"])
        self.step = state["step"]


def keep_whole(trainer, file):
    state = whole(trainer.state_dict())
    if dist.get_rank() == 0:
        nestbuf.save(file, state, durable=False)


def train_and_save(folder):
    trainer = Trainer(seed=0)
    trainer.train(2)
    keep_whole(trainer, folder / "saved.nestbuf")
    dcp.save({"run": trainer}, storage_writer=Writer(folder / "sync"))
    saving = dcp.async_save(
        {"run": trainer}, storage_writer=Writer(folder / "async"), process_group=dist.new_group()
    )
    trainer.train(2)
    saving.result()
    keep_whole(trainer, folder / "later.nestbuf")


def resume(folder, source, split):
    trainer = Trainer(seed=1, split=split)
    dcp.load({"run": trainer}, storage_reader=Reader(folder / source))
    assert_same(whole(trainer.state_dict()), nestbuf.load(folder / "saved.nestbuf"))
    assert trainer.schedule.milestones == Counter([1, 3])
    trainer.train(2)
    actual, expected = whole(trainer.state_dict()), nestbuf.load(folder / "later.nestbuf")
    # The mean of three equal gradients is rounded.
    if dist.get_world_size() == 3:
        for state in (actual, expected):
            assert state["optimizer"].pop("param_groups")[0]["lr"] == pytest.approx(1e-4)
        torch.testing.assert_close(actual, expected, rtol=1e-12, atol=1e-14)
    else:
        assert_same(actual, expected)


def spread(tensor, mesh, *placements):
    return distribute_tensor(tensor, mesh, placements, src_data_rank=None)


def layouts(folder):
    line, grid = mesh_of(), mesh_of(2, 2)
    plain = torch.arange(MIB // 4, dtype=torch.float32)
    cube = torch.arange(5 * 7 * 3).reshape(5, 7, 3)
    tied = spread(cube + 1, grid, Replicate(), Shard(1))
    state = {
        "plain": plain,
        "plain again": plain,
        "copies": spread(-plain, line, Replicate()),
        "blocks": spread(cube, grid, Shard(0), Shard(2)),
        "tied": [tied, tied],
        "none": spread(torch.ones(0, 3), line, Shard(0)),
    }
    expected = whole(state) | {"stages": {rank: {"rank": rank} for rank in range(4)}}
    state["stages"] = {dist.get_rank(): {"rank": dist.get_rank()}}
    dcp.save(state, storage_writer=Writer(folder))
    joined = nestbuf.load(folder)
    assert_same(joined, expected)
    assert joined["tied"][0] is joined["tied"][1]
    assert joined["plain"] is joined["plain again"]
    assert 2 * MIB < sum(file.stat().st_size for file in folder.iterdir()) < 2.1 * MIB

    # As of a column-major tensor, a shard is not contiguous.
    strided = torch.zeros(3, 7, 5, dtype=torch.int64).permute(2, 1, 0)
    for placements in [(Shard(1), Shard(1)), (Shard(2), Shard(0)), (Replicate(), Shard(2))]:
        wanted = {"blocks": spread(cube * 0, grid, *placements), "tied": [strided] * 2}
        dcp.load(wanted, storage_reader=Reader(folder))
        assert_same(whole(wanted), {"blocks": cube, "tied": [cube + 1] * 2})


def differing_ranks(folder):
    rank = dist.get_rank()
    own = torch.tensor([rank + 10])
    dcp.save({"any": own, f"rank {rank}": own}, storage_writer=Writer(folder / "one"))
    assert nestbuf.load(folder / "one")[f"rank {rank}"] == own

    for apart in (folder / str(rank), "memory://apart"):
        with pytest.raises(dcp.CheckpointException, match="must save to one folder"):
            dcp.save({f"x{rank}": own}, storage_writer=Writer(apart))


def own_state(rank):
    return {
        "rng": torch.Generator().manual_seed(rank).get_state(),
        "loader": {"seen": 10 * rank, "epoch": 3, "buffer": torch.arange(rank + 2)},
        "large": torch.full((MIB,), rank % 2, dtype=torch.int16),
        "python": (3, (rank, 7), None),
        "pending": {"all": rank, f"only {rank}": torch.ones(1)},
        "same": torch.ones(2),
    }


def blank(state):
    state = nestbuf.tree_map(lambda x: x if x is None else x * 0, state)
    return state | {"pending": {}}


def save_own(folder):
    state = own_state(dist.get_rank())
    dcp.save(state | {"again": state["rng"]}, storage_writer=Writer(folder))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        loaded = blank(state) | {"again": None}
        dcp.load(loaded, storage_reader=Reader(folder))
    assert_same(loaded, state | {"again": state["rng"]})


def lists_of_each_ranks_length(folder):
    def queue(fill):
        return {"queue": [{"w": torch.full((1,), fill)} for _ in range(dist.get_rank() + 1)]}

    dcp.save(queue(1), storage_writer=Writer(folder))
    dcp.load(loaded := queue(0), storage_reader=Reader(folder))
    assert_same(loaded, queue(1))


def load_lowest(folder):
    expected = own_state(0)
    loaded = blank(expected)
    with pytest.warns(UserWarning, match=r"3 ranks.*loader.seen.*rng.*lowest rank's") as said:
        dcp.load(loaded, storage_reader=Reader(folder))
    assert "epoch" not in str(said[0].message)
    expected["pending"] |= {f"only {rank}": torch.ones(1) for rank in range(3)}
    assert_same(loaded, expected)


def attributes_of_stages(folder):
    rank = dist.get_rank()
    stage = torch.nn.ModuleDict({f"layer{rank}": torch.nn.BatchNorm1d(2)})
    dcp.save({"model": stage}, storage_writer=Writer(folder / "stages"))
    assert list(nestbuf.load(folder / "stages")["model"]._metadata) == ["", "layer0", "layer1"]

    items = OrderedDict(a=1)
    items.cursor = rank
    with pytest.raises(dcp.CheckpointException, match="at items: an attribute is 0 on one rank"):
        dcp.save({"items": items}, storage_writer=Writer(folder / "cursor"))


def fresh_sharded_optimizer(folder):
    trained, fresh = Trainer(seed=0), Trainer(seed=1)
    trained.train(1)
    dcp.save({"m": trained.model, "o": trained.optimizer}, storage_writer=Writer(folder))
    dcp.load({"m": fresh.model, "o": fresh.optimizer}, storage_reader=Reader(folder))
    fresh.step = trained.step
    fresh.schedule.load_state_dict(trained.schedule.state_dict())
    for trainer in (trained, fresh):
        trainer.train(1)
    assert_same(whole(fresh.state_dict()), whole(trained.state_dict()))


def cached_plans(folder):
    rank, planner = dist.get_rank(), dcp.DefaultSavePlanner(enable_plan_caching=True)
    for step in range(5):
        weight = spread(torch.full((4, 2), step), mesh_of(), Shard(0))
        state = {"w": weight, "tied": weight if step != 2 else weight + 1, "own": rank * (step % 2)}
        if step >= 3 and rank == 1:  # Only one rank's plan changes.
            state["late"] = {7: torch.tensor([step])}
        if step == 0:  # The cached plans then hold what another writer has put into them.
            dcp.save(state, checkpoint_id=folder / "theirs", planner=planner)
        dcp.save(state, storage_writer=Writer(folder, step=step), planner=planner)
        loaded = nestbuf.tree_map(lambda x: x * 0 - 1, state)
        dcp.load(loaded, storage_reader=Reader(folder, step=step))
        assert_same(whole(loaded), whole(state))
        joined = nestbuf.load(folder / f"step-{step:08}")
        assert (joined["w"] is joined["tied"]) == (step != 2)
        dist.barrier()


def one_rank_fails(folder):
    rank = dist.get_rank()

    def state(low, high, dtype):
        values = torch.tensor([low, low, low, high]).to(dtype)
        return {"w": spread(values, mesh_of(), Shard(0)), "in": {"n": low}, "n": low}

    dcp.save(state(1, 1e6, torch.float32), storage_writer=Writer(folder))
    live = state(0, 0, torch.float16)
    with pytest.raises(dcp.CheckpointException, match=r"at w: .*does not fit float16") as caught:
        dcp.load(live, storage_reader=Reader(folder))
    assert list(caught.value.failures) == [1]
    assert_same(whole(live), whole(state(0, 0, torch.float16)))

    # With a process group, the planner makes new tensors for those on meta.
    live = {"w": torch.empty(4, device="meta")}
    dcp.load(live, storage_reader=Reader(folder))
    assert live["w"].tolist() == [1, 1, 1, 1e6]

    class Interrupted(dcp.DefaultLoadPlanner):
        def commit_tensor(self, read_item, tensor):
            if rank == 1:
                signal.raise_signal(signal.SIGINT)

    live = state(0, 0, torch.float32)
    with pytest.raises(KeyboardInterrupt) if rank == 1 else contextlib.nullcontext():
        dcp.load(live, storage_reader=Reader(folder), planner=Interrupted())
    assert_same(whole(live), whole(state(1, 1e6, torch.float32)))


def rows():
    """8 MiB."""
    return torch.arange(2 * MIB, dtype=torch.int32).reshape(2048, 1024)


def save_rows(folder):
    dcp.save({"w": spread(rows(), mesh_of(), Shard(0))}, storage_writer=Writer(folder))


def bytes_read():
    return int(Path("/proc/self/io").read_text().split("rchar:")[1].split()[0])


def load_rows(folder):
    """Two ranks saved 4 MiB each, and four load 2 MiB each."""
    state = {"w": spread(rows() * 0, mesh_of(), Shard(0))}
    dcp.load(state, storage_reader=Reader(folder))  # Whatever it imports is read now.
    state["w"].to_local().zero_()
    before = bytes_read()
    dcp.load(state, storage_reader=Reader(folder))
    assert 2 * MIB <= bytes_read() - before < 2.1 * MIB
    assert torch.equal(state["w"].full_tensor(), rows())

    dist.barrier()
    if dist.get_rank() == 0:
        with open(next(folder.glob("part-00000-*")), "r+b") as part:
            part.seek(3 * MIB)
            part.write(b"\xff\xff")
        next(folder.glob("part-00001-*")).unlink()
    dist.barrier()
    state["w"].to_local().zero_()
    with pytest.raises(dcp.CheckpointException) as caught:
        dcp.load(state, storage_reader=Reader(folder))
    assert not state["w"].to_local().any()
    failures = {rank: str(error) for rank, (error, _) in caught.value.failures.items()}
    assert sorted(failures) == [1, 2, 3]
    assert "part-00000" in failures[1]
    assert "checksum" in failures[1]
    assert "part-00001" in failures[3] and "the step is incomplete" in failures[3]


def die_while_saving(folder):
    def state(value):
        return {"w": spread(torch.full((4, 2), value), mesh_of(), Shard(0))}

    class Doomed(Writer):
        def write_data(self, plan, planner):
            if dist.get_rank() == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            return super().write_data(plan, planner)

    dcp.save(state(1), storage_writer=Writer(folder / "earlier"))
    with pytest.raises(RuntimeError):
        dcp.save(state(2), storage_writer=Doomed(folder / "later"))


def save_over(folder):
    state = {"w": spread(torch.full((4, 2), 3), mesh_of(), Shard(1))}
    with pytest.raises(dcp.CheckpointException, match="already holds a checkpoint"):
        dcp.save(state, storage_writer=Writer(folder / "earlier"))
    dcp.save(state, storage_writer=Writer(folder / "later"))
    with pytest.raises(dcp.CheckpointException, match="all ranks must save to one folder"):
        dcp.save(state, storage_writer=Writer(folder / f"rank {dist.get_rank()}"))
    with pytest.raises(dcp.CheckpointException, match="found different checkpoints"):
        dcp.load(state, storage_reader=Reader(folder / ["earlier", "later"][dist.get_rank()]))


def run_rank(rendezvous, rank, count, scenario, folder, *arguments):
    try:
        signal.alarm(120)
        os.dup2(2, 1)  # Gloo may greet on the standard output, which is for the driver's replies.
        torch.set_num_threads(1)
        dist.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=count)
        globals()[scenario](Path(folder), *arguments)
        if scenario != "die_while_saving":
            dist.barrier()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def main():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    for line in sys.stdin:
        count, *job = json.loads(line)
        with tempfile.TemporaryDirectory() as scratch:
            ranks = [
                os.fork() or run_rank(f"{scratch}/rendezvous", rank, count, *job)
                for rank in range(count)
            ]
            statuses = [os.waitstatus_to_exitcode(os.waitpid(rank, 0)[1]) for rank in ranks]
        print(json.dumps(statuses), flush=True)


if __name__ == "__main__":
    main()
