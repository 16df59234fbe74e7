"""What release 0.1 stored from Python, and the folders that it wrote, still open whole."""

from pathlib import Path

import numpy as np
import torch
import value_samples as samples
from checkpoint_support import assert_identical

import nestbuf

GOLDEN = Path(__file__).parents[2] / "tests/format/v1"
TYPES = samples.Color, samples.Level, samples.Access, samples.Point, samples.Pair, samples.Nothing
WEIGHT = torch.arange(12.0).reshape(3, 4)


def test_every_type_comes_back():
    stored = nestbuf.load(GOLDEN / "python/types.nestbuf", types=TYPES)
    for group, values in stored.items():
        wanted = getattr(samples, group)()[: len(values)]  # New samples go at a group's end.
        assert nestbuf.cache_key(values) == nestbuf.cache_key(wanted), group
    digest = nestbuf.structural_hash(stored, check_types=True)
    assert f"{digest:032x}" == "55575b16715c79eaba2b7884f63b28f3"


def test_a_run_restores():
    manager = nestbuf.CheckpointManager(GOLDEN / "run")
    assert (manager.steps(), manager.best_step()) == ([1, 2], 1)
    step, state = manager.restore()
    assert_identical(state, {"tied": [WEIGHT, WEIGHT], "moving": np.full(1, 2), "step": 2})
    assert step == 2
    assert state["tied"][0].data_ptr() == state["tied"][1].data_ptr()
    assert nestbuf.open(manager.step_folder(1)).metadata == {"run": "a"}


def test_a_sharded_step_loads():
    state = nestbuf.load(GOLDEN / "sharded")
    assert_identical(state, {"by_columns": WEIGHT, "groups": {0: {"lr": 0.5, "betas": (0.9,)}}})


def test_a_run_with_tokens_restores():
    manager = nestbuf.CheckpointManager(GOLDEN.with_name("release-0.2") / "run")
    assert (manager.steps(), manager.best_step()) == ([1, 2], 1)
    assert_identical(manager.restore(), (2, {"frozen": np.arange(6.0), "step": 2}))
