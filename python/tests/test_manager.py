"""The CheckpointManager, as Python uses it. The C++ tests inject the faults and kills."""

import threading

import numpy as np
import pytest
import torch
from checkpoint_support import assert_identical, flip, run_python

import nestbuf
from nestbuf import CheckpointManager


def state_at(step):
    return {"step": step, "w": torch.full((40,), step + 0.1234), "seen": {step}}


def damage(manager, step):
    (part,) = manager.step_folder(step).glob("part-*")
    flip(part, state_at(step)["w"].numpy().tobytes())


@pytest.mark.parametrize("background", [True, False])
def test_it_restores_the_newest_step(tmp_path, background):
    with CheckpointManager(tmp_path / "run", keep=2, background=background) as manager:
        for step in range(4):
            manager.save(np.int32(step), state_at(step), metadata={"at": str(step)})
        assert_identical(manager.restore(), (3, state_at(3)))
        assert manager.steps() == [2, 3] and not manager.is_saving()
    assert_identical(nestbuf.load(manager.step_folder(2), like=state_at(0)), state_at(2))
    assert nestbuf.open(tmp_path / "run").metadata == {"at": "3"}
    assert manager.restore(subtree="w", framework="numpy")[1].shape == (40,)


def test_with_no_steps_the_template_comes_back(tmp_path):
    manager, like = CheckpointManager(tmp_path / "run"), {"step": 0}
    assert manager.restore(like) == (None, like)
    assert (manager.open_latest(), manager.best_step(), manager.steps()) == (None, None, [])
    assert not list(tmp_path.iterdir())


def test_it_keeps_the_last_every_kth_and_the_best(tmp_path):
    options = {"keep": 1, "keep_every": 4, "keep_best": 1, "higher_is_better": True}
    with CheckpointManager(tmp_path, durable=False, **options) as manager:
        for step, accuracy in enumerate([1, 2, 9, 3, 4, 5, 6], 1):
            manager.save(step, step, metric=torch.tensor(accuracy))
        assert (manager.steps(), manager.best_step()) == ([3, 4, 7], 3)


def test_a_damaged_newest_step_gives_the_one_before_with_a_warning(tmp_path):
    with CheckpointManager(tmp_path) as manager:
        manager.save(1, state_at(1))
        manager.save(2, state_at(2))
    damage(manager, 2)
    with pytest.warns(UserWarning, match="step 2") as caught:
        assert_identical(manager.restore(), (1, state_at(1)))
    assert caught[0].filename == __file__
    damage(manager, 1)
    with pytest.warns(UserWarning), pytest.raises(nestbuf.CorruptError):
        manager.restore()


def test_a_template_that_does_not_fit_rolls_nothing_back(tmp_path):
    with CheckpointManager(tmp_path) as manager:
        manager.save(1, {"old": 1})
        manager.save(2, {"new": 2})
        with pytest.raises(nestbuf.RestoreError, match="step-00000002"):
            manager.restore({"old": 0})
        step, reader = manager.open_latest()
    assert (step, nestbuf.restore(reader, {"old": 0}, renames={"new": "old"}).state["old"]) == (
        2,
        2,
    )


def test_going_back_is_asked_for(tmp_path):
    with CheckpointManager(tmp_path, durable=False) as manager:
        for step in (1, 2, 1000):
            manager.save(step, state_at(step))
        with pytest.raises(nestbuf.UsageError, match="rewind"):
            manager.save(3, state_at(3))
        assert_identical(manager.restore(state_at(0), step=2), (2, state_at(2)))
        for call in (lambda: manager.restore(step=3), lambda: manager.delete(3)):
            with pytest.raises(FileNotFoundError, match="step-00000003"):
                call()
        damage(manager, 2)
        with pytest.raises(nestbuf.CorruptError, match="at w"):
            manager.restore(step=2)
        manager.rewind(2)
        manager.delete(2)
        manager.save(2, state_at(2))
        assert manager.steps() == [1, 2]


def test_going_back_past_the_oldest_step_deletes_nothing(tmp_path):
    with CheckpointManager(tmp_path, keep=2, durable=False) as manager:
        for step in (10, 20, 30):
            manager.save(step, state_at(step))
        with pytest.raises(nestbuf.UsageError, match="the oldest is step 20"):
            manager.rewind(10)
        assert manager.steps() == [20, 30]
        manager.rewind(25)
        assert manager.steps() == [20]
        manager.rewind(0)
        manager.rewind(10)
        assert manager.steps() == []


def test_raised_limits_are_honoured(tmp_path):
    state = 1
    for _ in range(1500):
        state = [state]
    with pytest.raises(nestbuf.LimitError, match="max_depth"):
        CheckpointManager(tmp_path).save(1, state)
    with CheckpointManager(tmp_path, limits=nestbuf.Limits(max_depth=1500)) as manager:
        manager.save(1, state)
        assert manager.restore()[0] == 1


def test_weights_may_change_as_soon_as_a_background_save_returns(tmp_path):
    state = {"w": torch.ones(4 << 20), "lazy": torch.tensor([1j]).conj(), "log": ["a" * 1000]}
    with CheckpointManager(tmp_path) as manager:
        manager.save(1, state)
        state["w"].zero_()
        state["lazy"].zero_()
        state.clear()
        saved = manager.restore()[1]
    assert saved["w"].eq(1).all() and saved["lazy"].item() == -1j and saved["log"] == ["a" * 1000]


@pytest.mark.parametrize("background", [True, False])
def test_reserved_memory_is_all_that_the_first_save_takes(tmp_path, background):
    code = """
        import nestbuf, numpy, os, time
        def mebibytes():
            return int(open("/proc/self/status").read().split("VmRSS:")[1].split()[0]) >> 10
        state = {"w": numpy.ones(64 << 20, "uint8")}
        state["tied"] = state["w"]
        background = sys.argv[2] == "True"
        with nestbuf.CheckpointManager(sys.argv[1], background=background, threads=1) as manager:
            before = mebibytes()
            manager.reserve(state)
            while background and mebibytes() - before < 64:
                time.sleep(0.01)
            if os.fork() == 0:  # As a data loader starts a worker.
                os._exit(0)
            os.wait()
            manager.save(1, state)
            manager.wait()
            print((mebibytes() - before) // 64, manager.restore()[1]["tied"].all())
    """
    assert run_python(code, tmp_path, str(background)).split() == [str(int(background)), "True"]


def test_a_background_error_is_raised_once_by_the_next_call(tmp_path):
    code = """
        import errno, nestbuf, numpy, resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        manager = nestbuf.CheckpointManager(sys.argv[1], keep=1)
        manager.save(1, 1)
        for call in (manager.wait, manager.close, lambda: manager.save(3, 3)):
            manager.save(2, numpy.zeros(100_000))
            try:
                call()
            except OSError as error:
                print(errno.errorcode[error.errno])
            manager.wait()
        print(manager.steps())
    """
    assert run_python(code, tmp_path).split() == ["EFBIG"] * 3 + ["[1]"]


def test_a_save_in_flight_is_finished_when_python_exits(tmp_path):
    code = """
        import nestbuf, numpy
        manager = nestbuf.CheckpointManager(sys.argv[1])
        manager.save(5, numpy.ones(4 << 20))
    """
    run_python(code, tmp_path)
    assert CheckpointManager(tmp_path).steps() == [5]


def test_there_is_one_writer_until_it_is_closed_or_dropped(tmp_path):
    first, second = CheckpointManager(tmp_path), CheckpointManager(tmp_path)
    first.save(1, 1)
    with pytest.raises(OSError, match="lock"):
        second.save(2, 2)
    del first
    assert second.restore() == (1, 1)
    second.lock()
    with pytest.raises(nestbuf.UsageError, match="step 1"):
        second.save(1, 1)
        second.wait()


def test_readers_are_safe_during_retention(tmp_path):
    def write():
        with CheckpointManager(tmp_path, keep=1, durable=False) as manager:
            for step in range(40):
                manager.save(step, state_at(step), progress=lambda done, total: None)

    (writer := threading.Thread(target=write)).start()
    reader, step = CheckpointManager(tmp_path), None
    while writer.is_alive() or step is None:
        step, state = reader.restore()
        assert step is None or state["step"] == step
    assert reader.steps() == [39]


def test_an_incremental_step_links_what_is_frozen(tmp_path):
    state = {"frozen": np.ones(1 << 20), "tuned": np.zeros(1000)}
    with CheckpointManager(tmp_path, incremental=True, durable=False) as manager:
        for step in range(3):
            state["tuned"] += 1
            manager.save(step, state)
        assert_identical(manager.restore(), (2, state))
    files = [file.stat() for file in manager.step_folder(2).iterdir()]
    assert sum(file.st_size for file in files if file.st_nlink == 1) < 20_000


def test_bad_arguments_are_refused_at_once(tmp_path):
    with pytest.raises(nestbuf.UsageError, match="keep must be"):
        CheckpointManager(tmp_path, keep=0)
    with CheckpointManager(tmp_path) as manager:
        with pytest.raises(nestbuf.UsageError, match="step must be"):
            manager.save(-1, 1)
        with pytest.raises(TypeError):
            manager.save(1.5, 1)
        with pytest.raises(nestbuf.UnsupportedError, match="hook"):
            manager.save(1, {"hook": print})
        assert manager.steps() == []
