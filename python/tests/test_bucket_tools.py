"""The manager, `convert` and the command at URLs, and the settings that reach the clients."""

import http.server
import os
import subprocess
import threading
import types

import fsspec
import numpy as np
import pytest
from checkpoint_support import assert_identical
from fsspec.implementations.memory import MemoryFileSystem
from s3_proxy import Proxy
from s3_server import HAS_OBSTORE

import nestbuf
from nestbuf._storage import s3_clients, urls
from nestbuf._storage.stores import StoredObject
from nestbuf._storage.url_storage import UrlStorage

MIB = 1 << 20
URL, RUN = "s3://bucket/run[1]/a*.nestbuf", "s3://bucket/run"


def weights(seed, size=1000):
    return {name: np.random.default_rng([seed, n]).random(size) for n, name in enumerate("abc")}


def command(*arguments):
    return nestbuf._core.run_command([b"nestbuf", *map(os.fsencode, arguments)])


@pytest.mark.skipif(not HAS_OBSTORE, reason="without obstore, one part is sent at a time")
def test_transfers_are_side_by_side(s3):
    """No request gets through until three are in flight."""
    state, three = weights(0, MIB // 2), threading.Barrier(3, timeout=60)

    def meet(request):
        is_read = request.method == "GET" and not request.query
        if not met and (is_read or "partNumber" in request.query):
            three.wait()
            met.append(True)

    met, s3.fault = [], meet
    nestbuf.save(URL, state, storage_options={**s3.options, "default_block_size": 5 * MIB})
    reader = nestbuf.open(URL)
    for read in reader.load, lambda: nestbuf.restore(reader, state).state:
        assert met
        met.clear()
        assert_identical(read(), state)
    assert met


def test_a_restore_fetches_what_it_needs_once(s3):
    state = {"small": [np.full(50, n) for n in range(2000)], **weights(0, MIB // 4)}
    nestbuf.save(URL, state)
    like = {"small": [np.zeros(50, int) for _ in range(2000)], "b": np.zeros(MIB // 4, np.float32)}
    s3.requests.clear()
    nestbuf.restore(URL, like, in_place=True, allow_unexpected=True, cast=True)
    assert_identical(like, {"small": state["small"], "b": state["b"].astype(np.float32)})
    assert len(s3.requests) <= 8 and sum(request.sent for request in s3.requests) < 3.3 * MIB


def test_a_restore_in_place_reads_in_the_order_of_the_file(s3):
    """Whatever the order of the tensors in memory is."""
    rows = np.zeros((1024, 8192))
    like = [rows[n] for n in np.random.default_rng(0).permutation(len(rows))]
    nestbuf.save(URL, [np.full(8192, float(n)) for n in range(len(rows))])
    s3.requests.clear()
    nestbuf.restore(URL, like, in_place=True)
    assert all((row == n).all() for n, row in enumerate(like))
    assert len(s3.requests) < 80


@pytest.mark.parametrize("has_room", [True, False])
def test_a_restore_may_be_larger_than_what_is_held(tmp_path, monkeypatch, has_room):
    """What was verified waits in a temporary file, or else is fetched again."""
    state = [np.arange(n, n + (9 << 20), dtype=np.int32) for n in range(4)]
    nestbuf.save("memory://large", state)
    like = [np.zeros_like(array) for array in state]
    fetched, pieces = [], StoredObject.pieces
    monkeypatch.setattr(
        StoredObject, "pieces", lambda *given: fetched.append(given[2]) or pieces(*given)
    )
    monkeypatch.setenv("TMPDIR", str(tmp_path if has_room else tmp_path / "absent"))
    nestbuf.restore("memory://large", like, in_place=True)
    fsspec.filesystem("memory").rm_file("large")
    assert all(map(np.array_equal, like, state))
    is_disk = subprocess.check_output(["stat", "-fc%T", tmp_path]).strip() != b"tmpfs"
    assert sum(fetched) // (144 * MIB) == (1 if has_room and is_disk else 2)


@pytest.mark.parametrize("options", [{}, {"in_place": True, "verify_first": False}])
def test_a_restore_receives_into_its_tensors_and_verifies_them(s3, options):
    def template():
        odd = np.zeros(2 * state["b"].size)[::2]
        return {"a": np.zeros_like(state["a"]), "b": odd, "c": np.zeros(3), "tied": odd.copy()}

    state = weights(0, 300_001)
    state |= {"c": np.ones(3), "tied": state["a"]}
    nestbuf.CheckpointManager(RUN, background=False).save(1, state)
    s3.requests.clear()
    found = nestbuf.restore(RUN, template(), **options).state
    assert all(np.array_equal(found[name], state[name]) for name in state)
    assert sum(request.sent for request in s3.requests) < 5_000_000

    (part,) = s3.client.glob(f"{RUN}/*/part-*")
    data = bytearray(s3.client.cat_file(part))
    data[data.index(state["a"][1000].tobytes())] ^= 1
    s3.client.pipe_file(part, bytes(data))
    with pytest.raises(nestbuf.CorruptError, match="checksum"):
        nestbuf.restore(RUN, {"a": np.zeros_like(state["a"])}, allow_unexpected=True, **options)


@pytest.mark.parametrize("run", [RUN, "memory://incremental"])
def test_a_run_saves_in_the_background_shares_and_deletes(s3, run):
    frozen, go = weights(0, 100_000), threading.Event()
    s3.fault = lambda request: request.method == "PUT" and not go.wait()
    with nestbuf.CheckpointManager(run, keep=2, incremental=True) as manager:
        manager.save(0, {"frozen": frozen, "w": np.full(3, 0)})
        is_saving = manager.is_saving()
        go.set()
        assert is_saving or run != RUN
        for step in 1, 2:
            manager.save(step, {"frozen": frozen, "w": np.full(3, step)})
        assert manager.steps() == [1, 2]
        assert_identical(manager.restore(), (2, {"frozen": frozen, "w": np.full(3, 2)}))
    assert UrlStorage(None).list(run) == ["step-00000001", "step-00000002"]
    assert sum(request.received for request in s3.requests) < 2_500_000


def test_convert_writes_and_replaces_a_model(s3, tmp_path):
    index, source = "s3://bucket/m/model.safetensors.index.json", tmp_path / "a.npz"
    for seed in range(3):
        np.savez(source, **weights(seed))
        s3.client.put_file(str(source), "bucket/a.npz")
        assert command("convert", "s3://bucket/a.npz", index, "--max-shard-size", "16KB") == 0
        assert_identical(nestbuf.load("s3://bucket/m"), weights(seed))
        names = UrlStorage(None).list("s3://bucket/m")
        assert len(names) == 3 and ("model-00001-of-00002.safetensors" in names) == (seed != 1)

    nestbuf.save(URL, weights(7))
    s3.denies = lambda request: request.method == "PUT" and "00002-of" in request.path
    assert command("convert", URL, index, "--max-shard-size", "16KB") == 2
    assert UrlStorage(None).list("s3://bucket/m") == names
    assert_identical(nestbuf.load(index), weights(2))

    with pytest.raises(nestbuf.UsageError, match="other weights"):
        nestbuf.convert(URL, "s3://bucket/m/model.safetensors")
    nestbuf.convert(
        URL, "s3://bucket/m/model.safetensors", replace=True, storage_options=s3.options
    )
    assert UrlStorage(None).list("s3://bucket/m") == ["model.safetensors"]
    nestbuf.convert("s3://bucket/m", tmp_path / "a.nestbuf")
    assert_identical(nestbuf.load(tmp_path / "a.nestbuf"), weights(7))


def test_every_verb_takes_a_url(s3, tmp_path, capfd):
    file, delta = str(tmp_path / "a.nestbuf"), "s3://bucket/delta.nestbuf"
    for name in file, URL:
        nestbuf.save(name, weights(0, 5))
    for verb, *rest in ["ls", "--stats"], ["get", "a"], ["hash"], ["verify"]:
        assert command(verb, file, *rest) == 0
        expected = capfd.readouterr().out.replace(file, URL)
        assert (command(verb, URL, *rest), capfd.readouterr().out) == (0, expected)

    nestbuf.CheckpointManager(RUN, background=False).save(1, weights(1, 5))
    assert (command("diff", URL, file), command("diff", URL, RUN)) == (0, 1)
    assert command("delta", URL, RUN, delta) == 0
    assert_identical(nestbuf.load(delta, base=file), weights(1, 5))
    capfd.readouterr()
    assert command("ls", RUN) == 0 and RUN in capfd.readouterr().out
    assert command("verify", RUN) == 0 and f"{RUN}/step-00000001: OK" in capfd.readouterr().out
    for name in "s3://bucket/absent", "nosuch://me:SECRET@a/b", "memory://me:SECRET@a/b":
        assert command("ls", name) == 2
        message = capfd.readouterr().err
        assert message.count("\n") == 1 and "SECRET" not in message


def test_a_folder_is_a_source_where_the_client_knows_it_for_one(tmp_path):
    nestbuf.CheckpointManager(run := "memory://source", background=False).save(1, weights(0, 5))
    nestbuf.convert(run, file := tmp_path / "a.nestbuf")
    assert command("diff", file, run) == command("ls", run) == 0


def test_an_endpoint_that_is_given_beats_the_environment(s3, monkeypatch):
    with Proxy(s3.upstream_port) as other:
        for name in "AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3":
            monkeypatch.setenv(name, other.url)
        options = {**s3.options, "config_kwargs": {"read_timeout": 31}}
        nestbuf.save(URL, weights(0, MIB // 2), storage_options=options)
        assert_identical(nestbuf.load(URL, storage_options=options), weights(0, MIB // 2))
        other.shutdown()
    assert not other.requests
    assert bool(s3_clients.clients_for(urls.locate(URL, options)[0], "bucket")) == HAS_OBSTORE


def test_keys_come_from_a_profile_and_encryption_is_kept(s3, tmp_path, monkeypatch):
    keys = f"aws_access_key_id={s3.options['key']}\naws_secret_access_key={s3.options['secret']}"
    (tmp_path / "keys").write_text(f"[mine]\n{keys}")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    more = {} if s3.is_minio else {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "k"}
    options = {**s3.options, "key": None, "secret": None, "profile": "mine"}
    options["s3_additional_kwargs"] = more
    nestbuf.save(URL, weights(0, MIB // 2), storage_options=options)
    assert bool(s3_clients.clients_for(urls.locate(URL, options)[0], "bucket")) == HAS_OBSTORE
    found = s3.client.call_s3("head_object", Bucket="bucket", Key=URL.split("/", 3)[3])
    assert more.items() <= found.items()


def test_a_bucket_of_aws_is_looked_for_in_its_own_region():
    def place(endpoint):
        answer = {"ResponseMetadata": {"HTTPHeaders": {"x-amz-bucket-region": "eu-west-1"}}}
        meta = types.SimpleNamespace(endpoint_url=endpoint, region_name="us-east-1")
        store = types.SimpleNamespace(s3=types.SimpleNamespace(meta=meta))
        store.call_s3 = lambda *_, **__: answer
        return s3_clients.place_of(store, "bucket")

    assert place("https://s3.amazonaws.com") == ("https://s3.eu-west-1.amazonaws.com", "eu-west-1")
    assert place("https://s3-accelerate.amazonaws.com") is None


def test_a_reader_stays_on_its_version(s3):
    if s3.is_minio:
        pytest.skip("the bucket could not be emptied again")
    s3.client.make_bucket_versioned("bucket")
    nestbuf.save(URL, weights(0, 10_000))
    reader = nestbuf.open(URL, storage_options={**s3.options, "version_aware": True})
    nestbuf.save(URL, weights(1, 10_000))
    assert_identical(reader.load(), weights(0, 10_000))


def test_a_web_server_may_ignore_ranges(s3, tmp_path):
    class Files(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(tmp_path / "a")

    nestbuf.save(tmp_path / "a", weights(0, 100_000))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        found = nestbuf.load(f"http://127.0.0.1:{server.server_port}/a")
        server.shutdown()
    assert_identical(found, weights(0, 100_000))


def register(name, **methods):
    strip = classmethod(lambda _, path: MemoryFileSystem._strip_protocol(path.split("://")[-1]))
    members = {"protocol": name, "_strip_protocol": strip, **methods}
    fsspec.register_implementation(name, type(name, (MemoryFileSystem,), members), clobber=True)


def test_a_move_that_does_not_overwrite_is_an_error():
    def mv(self, old, new):
        if not self.exists(new):
            MemoryFileSystem.mv(self, old, new)

    register("timid", mv=mv)
    nestbuf.save("timid://timid/a", 1)
    with pytest.raises(OSError, match="does not move a file over another"):
        nestbuf.save("timid://timid/a", 2)
    assert nestbuf.load("timid://timid/a") == 1 and UrlStorage(None).list("timid://timid") == ["a"]


def test_a_copy_that_ends_later_is_waited_for():
    def cp_file(self, old, new):
        threading.Timer(0.05, MemoryFileSystem.cp_file, [self, old, new]).start()

    register("late", cp_file=cp_file)
    for value in 1, 2:
        nestbuf.save("late://late/a", value)
        assert nestbuf.load("late://late/a") == value and UrlStorage(None).list("late://late") == [
            "a"
        ]


def test_a_dropped_manager_finishes_its_save_on_any_thread(s3):
    nestbuf.CheckpointManager(RUN).save(1, 1)
    assert nestbuf.load(RUN) == 1
    go, held = threading.Event(), [nestbuf.CheckpointManager(RUN)]
    s3.fault = lambda request: request.method == "PUT" and not go.wait()
    held[0].save(2, 2)
    native = held[0]._native
    (thread := threading.Thread(target=held.clear)).start()
    thread.join()
    go.set()
    native.wait()
    assert nestbuf.load(RUN) == 2
