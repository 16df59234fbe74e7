"""A run in a bucket goes on, and never starts over, whatever its store or its last writer did."""

import struct
import subprocess
import sys
import time

import numpy as np
import pytest
from checkpoint_support import flip
from s3_proxy import Fault

import nestbuf
from nestbuf import CheckpointManager

RUN = "s3://bucket/run"


def save(step, **options):
    CheckpointManager(RUN, background=False, **options).save(step, {"w": np.full(1 << 15, step)})


def is_index(request):
    return request.method == "PUT" and request.path.endswith("index.nestbuf")


def test_a_missing_bucket_is_no_empty_run(s3):
    with pytest.raises(FileNotFoundError, match="bucket does not exist"):
        CheckpointManager("s3://absent/run").restore()
    assert CheckpointManager(RUN).restore() == (None, None)


def test_a_missing_source_of_credentials_is_no_empty_run(s3, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(f"[profile odd]\ncredential_process = {tmp_path}/helper\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    options = s3.options | {"profile": "odd", "key": None, "secret": None}
    with pytest.raises(OSError, match="helper") as caught:
        CheckpointManager(RUN, storage_options=options).restore()
    assert not isinstance(caught.value, FileNotFoundError)


def test_a_web_server_that_fails_is_not_taken_to_lack_the_file(s3):
    s3.fault = lambda request: Fault.BUSY
    with pytest.raises(OSError, match="503") as caught:
        nestbuf.load(f"{s3.options['endpoint_url']}/bucket/a.nestbuf")
    assert not isinstance(caught.value, FileNotFoundError)


def test_a_reader_whose_step_is_deleted_takes_the_newer_one(s3):
    save(1)
    like = {"w": np.zeros(1 << 15, int)}

    class Live:
        def state_dict(self):
            if CheckpointManager(RUN).steps() == [1]:
                save(2, keep=1)
            return like

        def load_state_dict(self, state):
            like.update(state)

    assert CheckpointManager(RUN).restore(Live(), in_place=True)[0] == 2
    assert (like["w"] == 2).all()


def test_the_claim_of_a_dead_writer_on_a_damaged_step_lapses(s3):
    save(1)
    s3.client.rm(f"{RUN}/step-00000001/part-*")
    claim = f"{RUN}/.step-00000001-ffffffffffffffff.deleting"
    s3.client.pipe_file(claim, struct.pack("<qQ", int(time.time()) - 60, 1))
    with pytest.raises(nestbuf.UsageError, match="try again in five minutes"):
        save(1)
    s3.client.pipe_file(claim, struct.pack("<qQ", int(time.time()) - 301, 1))
    with pytest.warns(UserWarning, match="set aside"):
        save(1)
    assert CheckpointManager(RUN).restore()[0] == 1 and not s3.client.exists(claim)


def test_an_index_is_put_again_after_a_conflict(s3):
    left = [Fault.CONFLICT]
    s3.fault = lambda request: left.pop() if is_index(request) and left else None
    save(1)
    assert not left and CheckpointManager(RUN).steps() == [1]


def test_parts_stay_while_their_index_may_yet_appear(s3):
    s3.fault = lambda request: Fault.INVALID if is_index(request) else None
    with pytest.raises(OSError, match="Invalid request"):
        save(1)
    assert s3.client.glob(f"{RUN}/step-00000001/part-*")
    assert CheckpointManager(RUN).restore() == (None, None)

    # The next commit removes them, even on a server that cannot list its uploads.
    s3.fault = lambda request: Fault.UNKNOWN if request.query.startswith("uploads") else None
    save(2)
    assert {name.split("/")[2] for name in s3.client.find(RUN)} == {"step-00000002"}


def test_no_name_is_both_an_object_and_a_run(s3):
    save(1)
    for url in (RUN, f"{RUN}/step-00000001"):
        with pytest.raises(IsADirectoryError) as caught:
            nestbuf.save(url, 0)
        assert str(caught.value) == f"[Errno 21] Is a folder: '{url}'"
    nestbuf.save(f"{RUN}.nestbuf", 0)
    with pytest.raises(NotADirectoryError):
        CheckpointManager(f"{RUN}.nestbuf").save(1, 0)
    with pytest.raises(OSError, match="one version"):
        nestbuf.save(f"{RUN}.nestbuf?versionId=1", 1)
    assert nestbuf.load(f"{RUN}.nestbuf") == 0 and nestbuf.load(RUN)["w"][0] == 1


def test_damage_that_is_found_during_an_upload_is_reported_as_damage(s3, tmp_path):
    nestbuf.save(source := tmp_path / "a.nestbuf", {"w": np.ones(1000), "v": np.zeros(1000)})
    nestbuf.convert(source, f"{RUN}/model.safetensors.index.json", max_shard_size=8000)
    assert len(s3.client.glob(f"{RUN}/*-of-00002.safetensors")) == 2
    flip(source, np.ones(8).tobytes())
    command = [sys.executable, "-m", "nestbuf", "convert", source, "s3://bucket/b.safetensors"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
