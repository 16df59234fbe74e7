"""Steps and runs on S3: copied there from a manager's folder, or written by DCP."""

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from checkpoint_support import assert_identical
from torch.distributed.checkpoint.api import CheckpointException

import nestbuf
from nestbuf.distributed import Reader, Writer

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")
RUN = "s3://bucket/run"


def weights(fill):
    return {"w": torch.full((1024, 1024), fill), "b": torch.full((3,), fill), "step": int(fill)}


def test_a_copy_of_a_run_loads(s3, tmp_path):
    states = [{"frozen": np.ones(1000), "w": np.full(3, step)} for step in range(2)]
    with nestbuf.CheckpointManager(tmp_path, incremental=True, durable=False) as manager:
        for step, state in enumerate(states):
            manager.save(step, state)
    s3.client.put(f"{tmp_path}/", RUN, recursive=True)
    for url in [RUN, f"{RUN}/", f"{RUN}/step-00000001"]:
        assert_identical(nestbuf.load(url), states[1])
    assert_identical(nestbuf.open(f"{RUN}/step-00000000/")["w"], states[0]["w"])

    s3.client.rm(f"{RUN}/step-00000001/part-00000-*")
    with pytest.raises(nestbuf.CorruptError, match="part-00000") as caught:
        nestbuf.load(RUN)
    assert RUN in str(caught.value)
    with pytest.raises(OSError, match="no step named like"):
        nestbuf.load("s3://bucket")


def test_dcp_saves_and_loads(s3):
    url = f"{RUN}/step-00000001"
    dcp.save(weights(1.0), storage_writer=Writer(url, storage_options=s3.options))
    state = weights(0.0)
    dcp.load(state, storage_reader=Reader(RUN, storage_options=s3.options))
    assert_identical(state, weights(1.0))
    assert_identical(nestbuf.load(url, storage_options=s3.options), weights(1.0))
    with pytest.raises(CheckpointException, match="already"):
        dcp.save(weights(2.0), storage_writer=Writer(url, storage_options=s3.options))


@pytest.mark.parametrize("refused", ["part-00000", "index.nestbuf"])
def test_a_failed_dcp_save_leaves_the_earlier_step(s3, refused):
    dcp.save(weights(1.0), storage_writer=Writer(f"{RUN}/step-00000001"))
    s3.denies = lambda request: request.method == "PUT" and refused in request.path
    with pytest.raises(CheckpointException, match="Access Denied"):
        dcp.save(weights(2.0), storage_writer=Writer(f"{RUN}/step-00000002"))
    with pytest.raises((OSError, nestbuf.CorruptError), match=r"incomplete|No such"):
        nestbuf.load(f"{RUN}/step-00000002")
    assert_identical(nestbuf.load(f"{RUN}/step-00000001"), weights(1.0))
