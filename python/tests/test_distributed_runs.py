"""Runs that the DCP backend writes: retention, going back, and saves that overlap or die."""

import pytest
import torch
import torch.distributed.checkpoint as dcp

import nestbuf
from nestbuf.distributed import Reader, Writer, latest_step

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


@pytest.fixture(params=["disk", "s3", "memory"])
def run(request, tmp_path):
    if request.param == "s3":
        request.getfixturevalue("s3")
        return "s3://bucket/run"
    return str(tmp_path) if request.param == "disk" else f"memory://{tmp_path}"


def names(folder):
    import fsspec

    store, path = fsspec.url_to_fs(folder)
    store.invalidate_cache()
    return sorted(name.removeprefix(path + "/").split("-")[0] for name in store.find(path))


def save(value, folder, writer=Writer, **options):
    state = {"w": torch.full((3,), value)}
    dcp.save(state, storage_writer=writer(folder, durable=False, **options))


def value_in(folder):
    state = {"w": torch.zeros(3, dtype=torch.int64)}
    dcp.load(state, storage_reader=Reader(folder))
    return state["w"][0].item()


class Dying(Writer):
    def finish(self, metadata, results):
        raise SystemError("killed")


def test_the_rules_of_the_manager_hold(run):
    for step, loss in enumerate([5, 1, 4, 3, 2], 1):
        save(step, run, step=step, keep=1, keep_every=4, keep_best=1, metric=loss)
    manager = nestbuf.CheckpointManager(run)
    assert (manager.steps(), manager.best_step()) == ([2, 4, 5], 2)
    with pytest.raises(dcp.CheckpointException, match="rewind"):
        save(3, run, step=3)
    with pytest.raises(dcp.CheckpointException, match="rewind"):
        save(3, f"{run}/step-00000003")
    with manager:
        manager.rewind(2)
    save(3, run, step=3)
    assert (latest_step(run), value_in(run), manager.steps()) == (3, 3, [2, 3])
    assert nestbuf.load(manager.step_folder(2))["w"][0] == 2


def test_keep_needs_a_run(tmp_path):
    with pytest.raises(dcp.CheckpointException, match="give the writer a step"):
        save(1, tmp_path, keep=1)


def test_a_dead_save_is_no_step_and_is_cleared_later(run):
    save(1, run, step=1)
    with pytest.raises(dcp.CheckpointException, match="killed"):
        save(2, run, Dying, step=2)
    manager = nestbuf.CheckpointManager(run)
    assert (manager.steps(), manager.restore()[0], nestbuf.load(run)["w"][0]) == ([1], 1, 1)
    save(3, run, step=3)
    assert names(run) == ["step"] * 4


@pytest.mark.parametrize("step", [None, 1])
@pytest.mark.parametrize("dies", [True, False])
def test_a_late_writer_spoils_nothing(run, step, dies):
    class Late(Dying if dies else Writer):
        def write_data(self, plan, planner):
            save(1, run, step=step)
            return super().write_data(plan, planner)

    with pytest.raises(dcp.CheckpointException, match="killed" if dies else "another writer"):
        save(2, run, Late, step=step)
    assert value_in(run) == 1
    assert dies or len(names(run)) == 2


def test_of_two_writers_that_reach_the_index_one_wins(s3):
    """The rival's index arrives just before this writer's, after all its checks."""

    def send_rival_first(request):
        if request.method == "PUT" and request.path.endswith("index.nestbuf"):
            s3.denies = lambda request: False
            s3.client.pipe_file("bucket/run/step-00000001/index.nestbuf", rival)
        return False

    nestbuf.CheckpointManager("s3://bucket/other", background=False).save(1, {"n": 1})
    rival = s3.client.cat_file("bucket/other/step-00000001/index.nestbuf")
    s3.denies = send_rival_first
    with pytest.raises(dcp.CheckpointException, match="already saved"):
        save(2, "s3://bucket/run", step=1)
    assert nestbuf.load("s3://bucket/run") == {"n": 1} and len(names("s3://bucket/run")) == 1


def test_a_save_of_this_process_may_end_after_a_later_one(tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    class Slow(Writer):
        def write_data(self, plan, planner):
            with ThreadPoolExecutor() as pool:
                pool.submit(save, 2, tmp_path, step=2).result()
            return super().write_data(plan, planner)

    save(1, tmp_path, Slow, step=1)
    assert nestbuf.CheckpointManager(tmp_path).steps() == [1, 2]
