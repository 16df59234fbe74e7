"""Paths, file objects, the reader, and stopping a call."""

import gc
import gzip
import io
import os
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from checkpoint_support import CountingFile, assert_identical, flip, round_trip, run_python

import nestbuf

MIB = 1 << 20
STATE = {"step": 7, "params": {"w": np.arange(12.0).reshape(4, 3), "b": [torch.ones(2), None]}}


@pytest.fixture
def path(tmp_path):
    nestbuf.save(tmp_path / "a.nestbuf", STATE, metadata={"run": "é"})
    return tmp_path / "a.nestbuf"


@pytest.mark.parametrize("form", [str, os.fsencode, lambda path: path])
def test_any_form_of_path_serves(tmp_path, form):
    name = form(tmp_path / os.fsdecode(b"\xff \xc3\xa9.nestbuf"))
    nestbuf.save(name, STATE)
    assert_identical(nestbuf.load(name), STATE)


def test_a_file_object_is_used_from_its_position_and_left_open():
    file = io.BytesIO()
    file.write(b"before")
    nestbuf.save(file, STATE)
    assert file.getvalue() == b"before" + nestbuf.dumps(STATE)
    file.seek(6)
    assert_identical(nestbuf.load(file), STATE)
    assert not file.closed


def test_a_compressed_file_object_serves(tmp_path):
    with gzip.open(tmp_path / "a.gz", "wb") as file:
        nestbuf.save(file, STATE)
    with gzip.open(tmp_path / "a.gz") as file:
        assert_identical(nestbuf.load(file), STATE)


def test_a_pipe_serves():
    state, (reading, writing) = np.arange(MIB), os.pipe()

    def write():
        with open(writing, "wb", buffering=0) as file:
            nestbuf.save(file, state)

    with ThreadPoolExecutor() as pool, open(reading, "rb") as file:
        written = pool.submit(write)
        assert_identical(nestbuf.load(file), state)
        written.result()


class Trickle(io.RawIOBase):
    """Moves at most 100 bytes at a time, as a raw file may."""

    def __init__(self):
        self.data = io.BytesIO()
        self.seek, self.tell, self.seekable = self.data.seek, self.data.tell, self.data.seekable

    def write(self, data):
        return self.data.write(data[:100])

    def read(self, size):
        return self.data.read(min(size, 100))


def test_short_reads_and_writes_are_continued():
    nestbuf.save(file := Trickle(), STATE)
    file.seek(0)
    assert_identical(nestbuf.load(file), STATE)


@pytest.mark.parametrize("threads", [0, 2])
def test_a_file_objects_errors_pass_through(threads):
    class Failing(io.BytesIO):
        def write(self, data):
            return super().write(data) if self.tell() < 4 * MIB else 1 / 0

        def read(self, size):
            return super().read(size) if size < MIB else 1 / 0

    state = np.zeros(2 * MIB)
    with pytest.raises(ZeroDivisionError):
        nestbuf.save(Failing(), state, threads=threads)
    with pytest.raises(ZeroDivisionError):
        nestbuf.load(Failing(nestbuf.dumps(state)), threads=threads)


def test_a_sink_may_keep_what_it_is_given():
    class Parts(list):
        write = list.append

    state = np.arange(MIB)
    nestbuf.save(parts := Parts(), state)
    assert max(map(len, parts)) <= MIB
    assert b"".join(parts) == nestbuf.dumps(state)


def test_usual_mistakes_are_named(path):
    with pytest.raises(TypeError, match="the file first"):
        nestbuf.save(STATE, path)
    with pytest.raises(nestbuf.UsageError, match=r"nestbuf\.loads"):
        nestbuf.load(path.read_bytes())
    with open(path) as text, pytest.raises(nestbuf.UsageError, match="text mode"):
        nestbuf.load(text)
    with pytest.raises(TypeError, match="a path or a binary file object"):
        nestbuf.load(3)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        nestbuf.load(path.with_name("nowhere"))
    with pytest.raises(nestbuf.UnsupportedError, match="strings to strings"):
        nestbuf.dumps(1, metadata={"step": 1})
    with pytest.raises(nestbuf.UsageError, match="framework is"):
        nestbuf.load(path, framework="pt")
    with pytest.raises(nestbuf.UsageError, match="threads is a count"):
        nestbuf.load(path, threads=-1)
    torch.save(1, path)
    with pytest.raises(nestbuf.WrongFormatError, match=r"torch\.save"):
        nestbuf.load(path)


def test_every_flipped_byte_and_every_cut_is_found():
    data = nestbuf.dumps(STATE)
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :]):
            with pytest.raises(nestbuf.CorruptError):
                nestbuf.loads(damaged)


def test_limits_apply_to_both_directions():
    tight = nestbuf.Limits(max_leaves=2)
    with pytest.raises(nestbuf.LimitError, match="max_leaves"):
        nestbuf.dumps([1, 2, 3], limits=tight)
    with pytest.raises(nestbuf.LimitError, match="max_leaves"):
        round_trip([1, 2, 3], limits=tight)


def test_what_a_file_shares_is_made_once():
    texts = round_trip(["x" * 100_000] * 1000)
    assert len({id(text) for text in texts}) == 1


def test_loaded_arrays_are_writable_and_their_own(path):
    data = bytearray(path.read_bytes())
    with nestbuf.open(path) as file:
        arrays = [file["params"]["w"], file.load()["params"]["w"]]
    arrays += [nestbuf.load(path)["params"]["w"], nestbuf.loads(data)["params"]["w"]]
    gc.collect()
    for array in arrays:
        array += 1
        assert array.flags.aligned and array[0, 0] == 1
    assert data == path.read_bytes() == nestbuf.dumps(STATE, metadata={"run": "é"})


def test_nothing_of_a_state_is_kept():
    gc.disable()
    try:
        array = torch.ones(3)
        saved, loaded = weakref.ref(array), weakref.ref(round_trip([array], like=[array])[0])
        del array
        assert (saved(), loaded()) == (None, None)
    finally:
        gc.enable()


def test_a_reader_walks_like_the_state(path):
    with nestbuf.open(path) as file:
        params = file["params"]
        assert (list(file), len(file), file.metadata) == (["step", "params"], 2, {"run": "é"})
        assert ("step" in file, "other" in file, object() in file) == (True, False, False)
        assert dict(file.items())["step"] == 7
        assert params["b"][-1] is None
        assert_identical(list(params["b"]), STATE["params"]["b"])
        assert_identical(file.at("params/b").load(), STATE["params"]["b"])
        assert file.at(("params", "w")).spec == nestbuf.TensorSpec("float64", (4, 3))
        assert params.spec is None and "params" in repr(params)
        with pytest.raises(KeyError, match="params"):
            params["other"]
    with pytest.raises(nestbuf.UsageError, match="closed"):
        file["step"]
    nestbuf.save(path, 0)
    assert_identical(params["w"], STATE["params"]["w"])


def test_a_reader_verifies_a_leaf_when_it_is_used(path):
    flip(path, STATE["params"]["w"].tobytes())
    with nestbuf.open(path) as file:
        assert file["params"]["b"][0].tolist() == [1, 1]
        for use in (lambda: file["params"]["w"], file.verify, lambda: file.at("params/w")[:1]):
            with pytest.raises(nestbuf.CorruptError, match="params/w"):
                use()
    assert nestbuf.load(path, verify=False)["params"]["w"][0, 0] != 0


@pytest.mark.parametrize("key", [slice(1, 3), slice(-1, None), slice(3, 1), slice(9), 2, -4])
def test_rows_are_picked_as_numpy_picks_them(path, key):
    assert_identical(nestbuf.open(path).at("params/w")[key], STATE["params"]["w"][key])


def test_rows_that_are_not_there_are_refused(path):
    tensor = nestbuf.open(path).at("params/w")
    with pytest.raises(IndexError):
        tensor[4]
    with pytest.raises(nestbuf.UsageError, match="no step"):
        tensor[::2]


def test_a_subtree_or_rows_touch_only_their_chunks():
    state = {"embed": torch.rand(2048, 1024), "head": {"w": torch.rand(100)}}
    file = CountingFile(nestbuf.dumps(state))
    assert_identical(nestbuf.load(file, subtree="head"), state["head"])
    assert len(file.reads) <= 4 and sum(file.reads) < 2000
    file.seek(0)
    reader = nestbuf.open(file)
    file.reads.clear()
    assert_identical(reader.at("embed")[250:260], state["embed"][250:260])
    assert file.reads == [MIB, MIB]


def test_threads_share_a_reader_over_a_file_object():
    state = [np.full(50_000, number) for number in range(40)]
    reader = nestbuf.open(io.BytesIO(nestbuf.dumps(state)))
    with ThreadPoolExecutor(4) as pool:
        assert_identical(list(pool.map(reader.__getitem__, range(40))), state)


def test_progress_ends_at_the_total(path):
    saving, loading = [], []
    nestbuf.save(path, np.zeros(MIB), progress=lambda *counts: saving.append(counts))
    nestbuf.load(path, progress=lambda *counts: loading.append(counts))
    assert saving[-1] == loading[-1] == (8 * MIB, 8 * MIB)
    assert saving == sorted(saving)


def test_ctrl_c_stops_a_save_while_other_threads_run(path):
    before, endless = path.read_bytes(), np.broadcast_to(np.zeros(MIB // 8), (2048, MIB // 8))
    finished = threading.Event()

    def is_writing():
        links = os.listdir("/proc/self/fd")
        files = (os.path.realpath(f"/proc/self/fd/{link}") for link in links)
        return any(file.startswith(f"{path.parent}/") for file in files)

    def interrupt():
        while not is_writing():
            if finished.wait(0.001):
                return
        os.kill(os.getpid(), signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    (thread := threading.Thread(target=interrupt)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            nestbuf.save(path, endless)
    finally:
        finished.set()
        thread.join()
        signal.signal(signal.SIGINT, handler)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


def test_a_load_needs_little_more_memory_than_its_tensors(path):
    nestbuf.save(path, [np.full(MIB // 4, n) for n in range(64)], durable=False)
    code = """
        import nestbuf, numpy
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
        before = peak()
        state = nestbuf.load(sys.argv[1])
        print(peak() - before)
    """
    assert int(run_python(code, path)) < 1.1 * 128 * MIB
