"""URLs: s3fs against a server on loopback, and fsspec's memory and local stores."""

import errno
import gc
import os
import pathlib
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pytest
from checkpoint_support import assert_identical
from s3_server import HAS_OBSTORE

import nestbuf
from nestbuf._storage import urls
from nestbuf._storage.s3 import part_size
from nestbuf._storage.stores import StoredObject
from nestbuf._storage.url_storage import UrlStorage

MIB = 1 << 20
URL = "s3://bucket/models/state.nestbuf"
OLD = {"step": 1}


class Disk(fsspec.get_filesystem_class("local")):
    protocol = "disk"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("disk://"))


fsspec.register_implementation("disk", Disk, clobber=True)


def floats(seed, *dims):
    return np.random.default_rng(seed).random(dims, np.float32)


@pytest.fixture(scope="module")
def gpt2():
    """The names of gpt2, 12 layers and an embedding of many chunks, in 16 MiB."""
    dims = {"ln_1": [], "ln_2": [], "attn.c_attn": [192], "attn.c_proj": [64]}
    dims |= {"mlp.c_fc": [256], "mlp.c_proj": [256]}
    state = {"wte.weight": floats(0, 50257, 64), "wpe.weight": floats(1, 1024, 64)}
    for layer in range(12):
        for name, more in dims.items():
            state[f"h.{layer}.{name}.weight"] = floats(len(state), 96, *more)
            state[f"h.{layer}.{name}.bias"] = floats(len(state), 96)
    return state


@pytest.fixture(params=["s3", "memory", "file", "disk"])
def folder(request, tmp_path):
    """The URL of a folder. `disk://` is the disk as any other store, without nestbuf's own I/O."""
    if request.param == "s3":
        request.getfixturevalue("s3")
        return "s3://bucket/a [1]"
    (tmp_path / "a [1]").mkdir()
    return f"{request.param}://{tmp_path}/a [1]"


def small_parts(s3):
    return {**s3.options, "default_block_size": 5 * MIB}


@pytest.fixture(params=["obstore", "s3fs"])
def client(request, s3):
    """Options with which that client moves the bytes."""
    if request.param == "obstore" and not HAS_OBSTORE:
        pytest.skip("obstore is not installed")
    unusual = {"s3_additional_kwargs": {"ContentType": "a/b"}} if request.param == "s3fs" else {}
    return small_parts(s3) | unusual


def cost(s3):
    """The requests since the last call, and the bytes that they fetched."""
    requests = s3.requests[:]
    s3.requests.clear()
    return len(requests), sum(request.sent for request in requests)


def test_every_call_takes_a_url(folder):
    url, state = f"{folder}/é %20.nestbuf", {"w": floats(0, 300, 100), "opt": {1: (2, None)}}
    nestbuf.save(url, OLD)
    nestbuf.save(url, state, metadata={"run": "a"})
    assert UrlStorage(None).list(folder) == ["é %20.nestbuf"]
    store, path = fsspec.core.url_to_fs(url)
    assert store.cat_file(path) == nestbuf.dumps(state, metadata={"run": "a"})
    assert_identical(nestbuf.load(url), state)
    assert_identical(nestbuf.load(url.encode(), subtree="opt"), state["opt"])
    with nestbuf.open(url) as reader:
        assert reader.metadata == {"run": "a"}
        assert_identical(reader.at("w")[5:9], state["w"][5:9])
        reader.verify()
    like = {"w": np.zeros_like(state["w"])}
    nestbuf.restore(url, like, in_place=True, allow_unexpected=True)
    assert_identical(like["w"], state["w"])


def test_storage_options_reach_the_client(s3, monkeypatch):
    seen = []
    locate = fsspec.core.url_to_fs
    monkeypatch.setattr(fsspec.core, "url_to_fs", lambda u, **o: seen.append(o) or locate(u, **o))
    nestbuf.save(URL, OLD, storage_options=s3.options)
    assert cost(s3)[0] == 3  # The others look for dead uploads, and for a folder of this name.
    assert nestbuf.load("S3" + URL[2:], storage_options=s3.options) == OLD
    assert nestbuf.open(URL, storage_options=s3.options)["step"] == 1
    assert nestbuf.restore(URL, {"step": 0}, storage_options=s3.options).state == OLD
    assert seen == [s3.options] * 4


def test_reads_cost_few_requests_and_few_other_bytes(s3, gpt2):
    nestbuf.save(URL, gpt2)
    size, heads = s3.client.size(URL), int(not HAS_OBSTORE)  # s3fs first asks for the size.
    for name in ["wte.weight", "h.5.mlp.c_fc.weight", "h.0.attn.c_attn.bias"]:
        cost(s3)
        assert_identical(nestbuf.open(URL)[name], gpt2[name])
        requests, fetched = cost(s3)
        assert requests <= heads + 3 + gpt2[name].nbytes // (4 * MIB)
        assert fetched < gpt2[name].nbytes + 40_000

    assert_identical(nestbuf.open(URL).at("wte.weight")[9000:9002], gpt2["wte.weight"][9000:9002])
    requests, fetched = cost(s3)
    assert requests <= heads + 4 and fetched < MIB + 40_000

    assert_identical(nestbuf.load(URL), gpt2)
    requests, fetched = cost(s3)
    assert requests <= heads + 7 and fetched < size + 40_000

    assert_identical(nestbuf.load(URL, like=gpt2, threads=8), gpt2)  # Some 160 pieces.
    requests, fetched = cost(s3)
    assert requests <= heads + 24 and fetched < size + 40_000


def test_a_manifest_larger_than_the_first_guess_costs_one_request_more(s3):
    state = {"text": "x" * 100_000, "w": floats(0, 1000)}
    nestbuf.save(URL, state)
    cost(s3)
    assert_identical(nestbuf.open(URL)["w"], state["w"])
    assert cost(s3)[0] <= 5


def test_threads_share_an_object(gpt2):
    url = "memory://threads.nestbuf"
    nestbuf.save(url, gpt2, threads=4)
    reader = nestbuf.open(url)
    with ThreadPoolExecutor(4) as pool:
        whole = pool.submit(nestbuf.load, url, like=gpt2)
        assert_identical(dict(zip(gpt2, pool.map(reader.__getitem__, gpt2), strict=True)), gpt2)
    assert_identical(whole.result(), gpt2)
    fsspec.filesystem("memory").rm_file(url)


def test_a_save_streams_in_parts(s3, gpt2, client):
    nestbuf.save(URL, gpt2, storage_options=client)
    parts = [request.received for request in s3.requests if "partNumber" in request.query]
    assert len(parts) >= 3 and max(parts) <= 7 * MIB
    assert s3.client.cat_file(URL) == nestbuf.dumps(gpt2)
    assert_identical(nestbuf.load(URL, storage_options=client), gpt2)


def test_a_large_object_is_read_in_larger_requests_within_one_budget():
    for size, request in (1, 4), (128, 4), (200, 6), (256, 8), (1 << 20, 8):
        found = StoredObject(URL, size * MIB, None, 64)
        assert (found.batch_size, found.concurrency) == (request * MIB, 256 // request)


def test_an_object_may_end_where_a_part_does(s3, client):
    data = np.random.default_rng(0).bytes(10 * MIB)

    def fill(draft):
        for start in range(0, len(data), 3 * MIB):
            draft.write(data[start : start + 3 * MIB])

    UrlStorage(client).write(URL, fill, "replace")
    assert [each.received for each in s3.requests if "partNumber" in each.query] == [5 * MIB] * 2
    assert s3.client.cat_file(URL) == data


def test_a_save_holds_few_bytes_at_a_time(tmp_path, gpt2):
    tracemalloc.start()
    try:
        nestbuf.save(f"disk://{tmp_path}/new/folder/state.nestbuf", gpt2)
        assert tracemalloc.get_traced_memory()[1] < 5 * MIB
    finally:
        tracemalloc.stop()


def test_parts_grow_to_fit_the_largest_object(s3, gpt2, monkeypatch):
    assert (5 << 40) / part_size(5 * MIB, 5 << 40) < 10_000
    expected = []
    monkeypatch.setattr(
        "nestbuf._storage.s3.part_size", lambda _, size: expected.append(size) or 9 * MIB
    )
    nestbuf.save(URL, gpt2)
    assert expected == [s3.client.size(URL)]
    assert max(request.received for request in s3.requests) == 9 * MIB


@pytest.mark.parametrize("refused", ["uploads", "partNumber=2", "partNumber=3", "complete"])
def test_a_failed_upload_leaves_the_old_object(s3, refused, client):
    nestbuf.save(URL, OLD)
    if refused == "complete":
        s3.denies = lambda request: request.method == "POST" and "uploadId" in request.query
    else:
        s3.denies = lambda request: request.method != "GET" and refused in request.query
    with pytest.raises(PermissionError, match=f"Access Denied: '{URL}'"):
        nestbuf.save(URL, np.zeros(13 * MIB, np.uint8), storage_options=client)
    s3.denies = lambda request: False
    gc.collect()
    assert nestbuf.load(URL) == OLD
    assert not s3.unfinished_uploads()


def test_an_upload_that_cannot_be_aborted_is_still_not_published(s3, gpt2, client):
    nestbuf.save(URL, OLD)
    s3.denies = lambda request: request.method == "DELETE"
    with pytest.raises(ZeroDivisionError):
        nestbuf.save(URL, gpt2, storage_options=client, progress=lambda n, all: 1 / (all - n))
    gc.collect()
    assert nestbuf.load(URL) == OLD and s3.unfinished_uploads()


def test_ctrl_c_aborts_the_upload(s3, gpt2):
    def interrupt(request):
        if "partNumber=2" in request.query:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return "partNumber=2" in request.query

    nestbuf.save(URL, OLD)
    s3.denies = interrupt
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            nestbuf.save(URL, gpt2, storage_options=small_parts(s3))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert nestbuf.load(URL) == OLD
    assert not s3.unfinished_uploads()


def test_a_cancelled_or_refused_save_leaves_only_the_old_object(folder):
    def cancel(done, total):
        if done == total:
            raise ZeroDivisionError

    url = f"{folder}/state.nestbuf"
    nestbuf.save(url, OLD)
    with pytest.raises(ZeroDivisionError):
        nestbuf.save(url, floats(0, MIB // 2), progress=cancel)
    with pytest.raises(nestbuf.UnsupportedError):
        nestbuf.save(url, {"f": object()})
    assert nestbuf.load(url) == OLD
    assert UrlStorage(None).list(folder) == ["state.nestbuf"]


def test_a_replaced_object_is_an_error_on_s3(s3, client):
    nestbuf.save(URL, [floats(0, 50_000), floats(1, 50_000)])
    reader = nestbuf.open(URL, verify=False, storage_options=client)
    s3.client.pipe_file(URL, nestbuf.dumps([floats(2, 50_000), floats(3, 50_000)]))
    with pytest.raises(OSError, match="replaced while it was open") as caught:
        reader[0]
    assert (caught.value.errno, caught.value.filename) == (errno.ESTALE, URL)


def test_a_store_without_versions_never_gives_mixed_data(tmp_path):
    file = tmp_path / "state.nestbuf"
    nestbuf.save(file, [floats(0, 50_000), floats(1, 50_000)])
    reader = nestbuf.open(f"disk://{file}", verify=False)
    file.write_bytes(nestbuf.dumps([floats(2, 50_000), floats(3, 50_000)]))
    with pytest.raises(nestbuf.CorruptError, match="checksum"):
        reader[0]


def test_a_replaced_file_without_checksums_is_an_error(s3, tmp_path):
    def export(seed):
        nestbuf.save(tmp_path / "a.nestbuf", {"w": floats(seed, 50_000)})
        nestbuf.convert(tmp_path / "a.nestbuf", "s3://bucket/a.safetensors")

    export(0)
    options = {"fs": s3.client, "path": "bucket"}  # Wrapped, it counts as any other store.
    reader = nestbuf.open("dir://a.safetensors", storage_options=options)
    assert_identical(reader["w"], floats(0, 50_000))
    export(1)
    with pytest.raises(OSError, match="replaced while it was open"):
        reader["w"]


def test_a_save_clears_drafts_that_are_a_day_old(tmp_path):
    dead, alive = (tmp_path / f".nestbuf-{digit * 16}.tmp" for digit in "01")
    for file, hours in (dead, 25), (alive, 23), (tmp_path / "other.tmp", 25):
        file.touch()
        os.utime(file, (time.time() - hours * 3600,) * 2)
    nestbuf.save(f"disk://{tmp_path}/a", OLD)
    assert sorted(os.listdir(tmp_path)) == [alive.name, "a", "other.tmp"]


def test_an_old_listing_hides_nothing(s3):
    nestbuf.save(URL, OLD)
    assert UrlStorage(None).list("s3://bucket/models") == ["state.nestbuf"]
    s3.client.pipe_file(URL, nestbuf.dumps({"step": 2, "more": "x" * 1000}))
    s3.client.pipe_file("bucket/models/other", nestbuf.dumps(3))
    assert nestbuf.load(URL)["step"] == 2
    assert UrlStorage(None).list("s3://bucket/models/") == ["other", "state.nestbuf"]
    assert nestbuf.load("s3://bucket/models/other") == 3


def test_errors_name_the_url(s3):
    for url in [URL, "s3://absent/state.nestbuf", "memory://absent"]:
        with pytest.raises(FileNotFoundError) as caught:
            nestbuf.load(url)
        assert caught.value.filename == url
    with pytest.raises(FileNotFoundError, match="bucket does not exist"):
        nestbuf.save("s3://absent/state.nestbuf", OLD)
    with pytest.raises(OSError, match="s3://bucket"):
        nestbuf.save("s3://bucket", OLD)
    for data in [b"", nestbuf.dumps(OLD)[:-1]]:
        s3.client.pipe_file(URL, data)
        with pytest.raises(nestbuf.CorruptError) as caught:
            nestbuf.load(URL)
        assert caught.value.file == URL
    s3.denies = lambda request: True
    with pytest.raises(PermissionError, match=URL):
        nestbuf.load(URL)
    with pytest.raises(nestbuf.UsageError, match="nosuch://a/b: Protocol not known"):
        nestbuf.load("nosuch://a/b")


def test_a_name_is_not_cut_short(tmp_path):
    with pytest.raises(nestbuf.UsageError, match="cannot hold '::'"):
        nestbuf.save(f"file://{tmp_path}/a::b", OLD)
    assert not os.listdir(tmp_path)


def test_messages_hold_no_secret():
    assert urls.label("ftp://me:secret@host/a@b") == "ftp://me@host/a@b"
    assert urls.label("https://host:1/a?Signature=secret") == "https://host:1/a"
    assert urls.label("ftp://me:se/cret@host/a") == "ftp://me@host/a"
    assert urls.label("az://container/a?sig=secret") == "az://container/a"


@pytest.mark.parametrize(
    "url",
    [
        pathlib.Path("memory://me:SECRET@b/a.nestbuf"),
        pathlib.Path("https://127.0.0.1/a.nestbuf?Signature=SECRET"),
        "memory://me:SECRET@b/a.nestbuf",
        "nosuch://me:SECRET@b/a.nestbuf",
        "{server}/bucket/a.nestbuf?X-Amz-Signature=SECRET%2Fa&v=1",
        "{server}/bucket/a.nestbuf?SECRET",
    ],
)
def test_no_error_or_cause_holds_a_secret(s3, url):
    s3.denies = lambda request: True
    if isinstance(url, str):
        url = url.format(server=s3.options["endpoint_url"])
    for call in (nestbuf.load, lambda url: nestbuf.convert(url, "a.json")):
        with pytest.raises((OSError, nestbuf.Error)) as caught:
            call(url)
        error = caught.value
        while error is not None:
            assert "SECRET" not in f"{error} {error!r} {vars(error)}"
            error = error.__cause__ or error.__context__


@pytest.mark.parametrize("scheme", ["local", "file", "LOCAL"])
def test_a_url_of_a_local_file_keeps_it_private(tmp_path, scheme):
    file = tmp_path / "new" / "state.nestbuf"
    nestbuf.save(f"{scheme}://{file}", OLD)
    file.chmod(0o600)
    nestbuf.save(f"{scheme}://{file}", 2)
    assert (file.stat().st_mode & 0o777, nestbuf.load(file)) == (0o600, 2)


def test_what_takes_no_url_refuses_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for call in [
        lambda url: nestbuf.cached(directory=url)(lambda: 1),
        lambda url: nestbuf.Log(url),
    ]:
        with pytest.raises(nestbuf.UsageError, match="takes a local path, not the URL memory://a"):
            call("memory://a")
        with pytest.raises(nestbuf.UsageError, match="lost a slash"):
            call(pathlib.Path("memory://a"))
    with pytest.raises(nestbuf.UsageError, match="lost a slash"):
        nestbuf.save(pathlib.Path("memory://a"), OLD)
    assert not os.listdir()
    os.mkdir("run:")
    nestbuf.save("run:/a", OLD)
    assert nestbuf.load("./run://a") == OLD


def test_fsspec_is_needed_only_for_a_url(tmp_path):
    script = """
import sys, nestbuf
def load():
    try:
        nestbuf.load("s3://bucket/a")
    except ImportError as error:
        print(error)
nestbuf.save("a", 1)
assert nestbuf.load("a") == 1 and "fsspec" not in sys.modules
sys.modules["fsspec"] = sys.modules["s3fs"] = None
load()
del sys.modules["fsspec"]
load()
"""
    lines = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    no_fsspec, no_s3fs = lines.splitlines()
    assert "nestbuf[fsspec]" in no_fsspec and "s3fs" in no_s3fs


def test_a_replaced_file_of_any_store_stays_private(tmp_path):
    file = tmp_path / "state.nestbuf"
    nestbuf.save(file, OLD)
    file.chmod(0o600)
    nestbuf.save(f"disk://{file}", 2)
    assert (file.stat().st_mode & 0o777, nestbuf.load(file)) == (0o600, 2)
