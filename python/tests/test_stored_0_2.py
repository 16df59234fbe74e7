"""What release 0.2 stored from Python still opens whole, and its runs can be continued."""

import pickle
import shutil

import numpy as np
import pytest
import release_samples as samples
from checkpoint_support import assert_identical
from release_samples import FOLDER, GRID

import nestbuf

DIGESTS = {
    name: [int(digest, 16) for digest in digests]
    for name, *digests in map(str.split, (FOLDER / "digests.txt").read_text().splitlines())
}


def assert_same(found, wanted):
    """By the comparison of the value's own library."""
    assert type(found) is type(wanted)
    if type(wanted).__module__.startswith("pyarrow"):  # Its text shows what lies under a null.
        assert not hasattr(wanted, "schema") or found.schema.equals(wanted.schema, True)
    else:
        assert repr(found) == repr(wanted)
    if hasattr(wanted, "equals"):
        assert found.equals(wanted) and getattr(found, "attrs", 0) == getattr(wanted, "attrs", 0)
    elif hasattr(wanted, "toarray"):
        assert_identical(found.toarray(), wanted.toarray())


@pytest.mark.parametrize("library", samples.VALUES)
def test_values_come_back_and_keep_their_digests(library):
    name, wanted = f"values/{library}.nestbuf", samples.VALUES[library]()
    for pair in zip(nestbuf.load(FOLDER / name), wanted, strict=True):
        assert_same(*pair)
    digests = [nestbuf.structural_hash(wanted, check_types=check) for check in (False, True)]
    assert digests == DIGESTS[name]


def test_layouts_and_views_come_back():
    wanted = samples.torch_values()
    weight, transposed, images, _ = nestbuf.load(FOLDER / "values/torch.nestbuf")
    assert weight.data_ptr() == transposed.data_ptr() and images.stride() == wanted[2].stride()


def test_columns_load_as_arrays():
    world = nestbuf.load(FOLDER / "columns.nestbuf")
    particles = world.particles
    assert_identical(particles.at.y, np.array([2.0, 7.0]))
    assert_identical(particles.spin, np.float32([[3, 4], [8, 9]]))
    assert_identical(particles.age, np.array([5, -10], "m8[ms]"))
    assert_identical(particles.mark, np.int8([-23, 97]))
    phase = particles.phase
    assert [phase["names"][code] for code in phase["codes"]] == ["gas", "solid"]
    assert world.marks == {-23: -23}


@pytest.mark.parametrize(
    ("name", "rest"),
    [
        ("jax-run", {"step": 1}),
        ("dcp-run", {"seen": 10, "own": {f"of {rank}": np.ones(1, "f4") for rank in (0, 1)}}),
    ],
)
def test_a_run_of_two_processes_is_continued_by_one(name, rest, tmp_path):
    with nestbuf.CheckpointManager(shutil.copytree(FOLDER / name, tmp_path / name)) as manager:
        step, state = manager.restore(framework="numpy")
        assert_identical((step, state), (1, {"grid": GRID, "tied": GRID} | rest))
        assert np.shares_memory(state["grid"], state["tied"])
        manager.save(2, state)
    assert manager.steps() == [1, 2]


def test_live_objects_go_on_as_if_unbroken():
    wanted = samples.take_step(samples.live_objects(2))
    objects = samples.live_objects(0)
    nestbuf.restore(FOLDER / "live-objects.nestbuf", objects, in_place=True)
    assert samples.take_step(objects) == wanted


def test_the_trainer_goes_on_as_if_unbroken(tmp_path):
    folder = shutil.copytree(FOLDER / "trainer", tmp_path / "resumed")
    assert samples.run_trainer(folder, 3, resume=True) == samples.run_trainer(tmp_path / "whole", 3)


@pytest.mark.filterwarnings("ignore:::lightning")
def test_lightning_goes_on_as_if_unbroken():
    assert samples.run_lightning(2, FOLDER / "lightning.ckpt") == samples.run_lightning(2)


def test_pickles_load():
    found, wanted = pickle.loads((FOLDER / "objects.pickle").read_bytes()), samples.pickles()
    assert found == wanted and repr(found) == repr(wanted)
    state = {"point": samples.Point(7)}
    assert found["schema"].decode(wanted["schema"].encode(state)) == state
    assert found["descriptor"].unflatten([5]).extra == 2
    assert nestbuf.dumps(found["member"]) == nestbuf.dumps(samples.Activation.GELU)
