"""Saves to S3 that fail, die or meet a rival. `./dev buckets` runs these, and more, on MinIO."""

import contextlib
import itertools
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checkpoint_support import assert_identical
from s3_proxy import Fault

import nestbuf
from nestbuf import CheckpointManager

URL, RUN = "s3://bucket/state.nestbuf", "s3://bucket/run"
MODEL, INDEX = "s3://bucket/model", "model.safetensors.index.json"
long = pytest.mark.skipif("NESTBUF_MINIO" not in os.environ, reason="./dev buckets runs it")


def state(step):
    """It takes two parts."""
    return {"w": np.arange(9 << 18, dtype=np.int32) + step, "step": step}


def is_completion(request):
    return request.method == "POST" and "uploadId" in request.query


def once(s3, fault, when):
    """Returns a list that is emptied when the fault happens."""
    left = [fault]
    s3.fault = lambda request: left.pop() if when(request) and left else None
    return left


def assert_only(s3, step):
    assert_identical(CheckpointManager(RUN).restore(), (step, state(step)))
    folders = [name.split("/")[2] for name in s3.client.find(RUN)]
    assert folders == [f"step-{step:08}"] * 2 and not s3.unfinished_uploads()


def program(statement):
    setup = "import nestbuf, numpy as np; state = {'w': np.arange(9 << 18, dtype='i4') + 2}"
    return [sys.executable, "-c", f"{setup}; state['step'] = 2; {statement}"]


def kill_at(s3, when, statement):
    """The request, and all after it, never reach the server."""
    reached, dead = threading.Event(), threading.Event()

    def fault(request):
        if when(request) or reached.is_set():
            reached.set()
            dead.wait()
            return Fault.DENY

    s3.fault = fault
    with subprocess.Popen(program(statement)) as child:
        while child.poll() is None and not reached.wait(0.05):
            pass
        child.kill()
    dead.set()
    s3.fault = lambda request: None
    return reached.is_set()


@pytest.mark.parametrize("fault", [Fault.BUSY, Fault.CUT, Fault.LOSE_ANSWER])
def test_a_part_is_sent_and_fetched_again(s3, fault):
    left = once(s3, fault, lambda request: "partNumber=2" in request.query)
    nestbuf.save(URL, state(1))
    assert not left
    reader = nestbuf.open(URL)
    for read in reader.load, lambda: nestbuf.restore(reader, state(0)).state:
        left = once(s3, fault, lambda request: True)
        assert_identical(read(), state(1))
        assert not left


def test_a_refused_read_fails_a_restore_and_changes_nothing(s3):
    nestbuf.save(URL, state(1))
    reader, like, count = nestbuf.open(URL), state(0), itertools.count()
    s3.denies = lambda request: next(count) >= 3
    with pytest.raises(PermissionError, match=URL):
        nestbuf.restore(reader, like, in_place=True)
    assert_identical(like, state(0))


def test_a_lost_answer_to_the_index_is_no_failure(s3):
    left = once(s3, Fault.LOSE_ANSWER, lambda r: r.method == "PUT" and "index" in r.path)
    CheckpointManager(RUN, background=False).save(1, state(1))
    assert not left
    assert_only(s3, 1)


@long
def test_a_lost_answer_to_the_completion_is_no_failure(s3):
    nestbuf.save(URL, state(1))
    left = once(s3, Fault.LOSE_ANSWER, is_completion)
    nestbuf.save(URL, state(2))
    assert not left
    assert_identical(nestbuf.load(URL), state(2))
    left = once(s3, Fault.LOSE_ANSWER, is_completion)
    CheckpointManager(RUN, background=False).save(1, state(1))
    assert not left
    assert_only(s3, 1)


def test_a_later_step_clears_up_after_a_killed_one(s3):
    manager = CheckpointManager(RUN, keep=1, background=False)
    manager.save(1, state(1))
    assert kill_at(s3, is_completion, f"nestbuf.CheckpointManager({RUN!r}).save(2, state)")
    assert s3.unfinished_uploads() and manager.steps() == [1]
    manager.save(3, state(3))
    assert_only(s3, 3)


@long
def test_a_later_save_clears_up_after_a_killed_one(s3):
    nestbuf.save(URL, state(1))
    assert kill_at(s3, is_completion, f"nestbuf.save({URL!r}, state)")
    assert s3.unfinished_uploads()
    assert_identical(nestbuf.load(URL), state(1))
    nestbuf.save(URL, state(3))
    assert not s3.unfinished_uploads()


def test_a_small_save_clears_up_too(s3):
    s3.client.call_s3("create_multipart_upload", Bucket="bucket", Key="state.nestbuf")
    nestbuf.save(URL, 1)
    assert nestbuf.load(URL) == 1 and not s3.unfinished_uploads()


def overtaken(s3, slow, fast, when=is_completion):
    """Runs all of `fast` just before a request of `slow`, by default that which ends its upload."""
    reached, passed = threading.Event(), threading.Event()

    def fault(request):
        if when(request) and not reached.is_set():
            reached.set()
            passed.wait()

    s3.fault = fault
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(slow)
        result.add_done_callback(lambda _: reached.set())
        reached.wait()
        try:
            fast()
        finally:
            passed.set()
    return result


def test_the_loser_of_a_step_spoils_nothing(s3):
    def writer(value):
        return lambda: CheckpointManager(RUN, background=False).save(1, state(value))

    with pytest.raises(nestbuf.UsageError, match="another writer has saved this step"):
        overtaken(s3, writer(7), writer(1)).result()
    assert_only(s3, 1)


@long
def test_two_saves_to_one_name_both_succeed(s3):
    slow, fast = (lambda n=n: nestbuf.save(URL, state(n)) for n in (1, 2))
    overtaken(s3, slow, fast).result()
    assert_identical(nestbuf.load(URL), state(2))


def exporter(tmp_path, value):
    source = tmp_path / f"{value}.nestbuf"
    nestbuf.save(source, {name: np.full(1000, value) for name in "abc"})
    words = f"nestbuf convert {source} {MODEL}/{INDEX} --max-shard-size 8KB"
    return lambda: nestbuf._core.run_command(words.encode().split())


def exported_value(s3):
    (value,) = np.unique(list(nestbuf.load(MODEL).values()))
    assert len(s3.client.find(MODEL)) == 4
    return value


@pytest.mark.parametrize("name", ["00001-of", "00003-of", "export.lock"])
def test_an_overtaken_export_fails_and_spoils_nothing(s3, tmp_path, capfd, name):
    slow, fast = (exporter(tmp_path, value) for value in (1, 2))
    result = overtaken(s3, slow, fast, lambda r: r.method == "PUT" and name in r.path)
    assert result.result() == 2 and "another export has replaced" in capfd.readouterr().err
    assert exported_value(s3) == 2


def test_an_export_waits_while_another_publishes(s3, tmp_path, capfd):
    first, second = (exporter(tmp_path, value) for value in (1, 2))
    rivals, tries, waits = [], itertools.count(), threading.Event()

    def fault(request):
        if request.method == "PUT" and "export.lock" in request.path and next(tries) == 2:
            waits.set()
        if request.method == "PUT" and INDEX in request.path and not rivals:
            rivals.append(pool.submit(second))
            rivals[0].add_done_callback(lambda _: waits.set())
            waits.wait()

    with ThreadPoolExecutor(1) as pool:
        s3.fault = fault
        assert first() == 0
    assert rivals[0].result() == 2 and "another export has replaced" in capfd.readouterr().err
    assert exported_value(s3) == 1


def test_parts_are_deleted_side_by_side(s3):
    manager, three = CheckpointManager(RUN, background=False), threading.Barrier(3, timeout=60)
    manager.save(1, np.ones(3))
    (part,) = s3.client.glob(f"{RUN}/*/part-*")
    for number in range(1, 16):
        s3.client.pipe_file(part.replace("part-00000", f"part-{number:05}"), b"")
    met = []

    def meet(request):
        if request.method == "DELETE" and "part-" in request.path and not met:
            met.append(three.wait())

    s3.fault = meet
    manager.delete(1)
    assert met and not s3.client.find(RUN)


def test_a_background_save_outlives_its_program_and_a_fork(s3):
    statement = f"""
import os
nestbuf.save({URL!r}, state)
if os.fork() == 0:
    nestbuf.save({URL!r}, nestbuf.load({URL!r}))
    os._exit(0)
assert os.wait()[1] == 0
manager = nestbuf.CheckpointManager({RUN!r})
manager.save(2, state)"""
    subprocess.run(program(f"exec({statement!r})"), check=True, timeout=300)
    assert_only(s3, 2)


@long
@pytest.mark.parametrize("nth", range(14))
def test_a_kill_at_any_write_leaves_an_old_or_a_new_step(s3, nth):
    manager = CheckpointManager(RUN, keep=1, background=False)
    manager.save(1, state(1))
    writes = itertools.count()
    kill_at(
        s3,
        lambda request: request.method not in ("GET", "HEAD") and next(writes) == nth,
        f"nestbuf.CheckpointManager({RUN!r}, keep=1).save(2, state)",
    )
    step, found = manager.restore()
    assert step in (1, 2)
    assert_identical(found, state(step))
    manager.save(3, state(3))
    assert_only(s3, 3)


@long
@pytest.mark.filterwarnings("ignore:.*cannot reach the store")
@pytest.mark.parametrize("seed", range(3))
def test_a_run_on_a_bad_link_is_always_whole(s3, seed):
    chance, saved = random.Random(seed), set()
    manager = CheckpointManager(RUN, keep=1, incremental=seed == 0, background=False)
    for step in range(1, 6):
        s3.fault = lambda request: chance.choice([*Fault, *[None] * 60])
        with contextlib.suppress(OSError):
            manager.save(step, state(step))
            saved.add(step)
        s3.fault = lambda request: None
        newest, found = manager.restore()
        assert (newest or 0) >= max(saved, default=0)
        assert_identical(found, newest and state(newest))
    manager.save(9, state(9))
    assert_identical(manager.restore(), (9, state(9)))


@long
def test_of_many_writers_of_a_step_one_succeeds(s3):
    def save(value):
        try:
            CheckpointManager(RUN, background=False).save(1, state(value))
        except nestbuf.UsageError:
            return []
        return [value]

    with ThreadPoolExecutor(6) as pool:
        (winner,) = itertools.chain(*pool.map(save, range(6)))
    assert_identical(nestbuf.load(RUN), state(winner))
    assert len(s3.client.find(RUN)) == 2 and not s3.unfinished_uploads()
