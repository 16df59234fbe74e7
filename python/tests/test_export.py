"""What `convert` writes and reads, against the libraries on the other side."""

import dataclasses
import json
import math
import os
import subprocess
import sys
from collections.abc import Callable

import numpy as np
import pytest
import safetensors
import torch

import nestbuf

INDEX = "model.safetensors.index.json"


def command(*arguments):
    return nestbuf._core.run_command([os.fsencode(part) for part in ("nestbuf", *arguments)])


@pytest.mark.filterwarnings("error:safetensors has no")
def test_from_pretrained_loads_each_export_over_the_last(tmp_path):
    import transformers

    config = transformers.BertConfig(
        vocab_size=8, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4
    )
    folder, source = tmp_path / "model", tmp_path / "state.nestbuf"
    transformers.BertModel(config).save_pretrained(folder, max_shard_size=2000)
    for seed, (target, *flags) in enumerate(
        [
            (INDEX, "--max-shard-size", "500"),
            (INDEX, "--max-shard-size", "500"),
            ("model.safetensors", "--replace"),
            (INDEX, "--replace"),
        ]
    ):
        torch.manual_seed(seed)
        state = transformers.BertModel(config).state_dict()
        nestbuf.save(source, state)
        assert command("convert", source, folder / target, *flags) == 0

        loaded = transformers.BertModel.from_pretrained(folder).state_dict()
        torch.testing.assert_close(loaded, state, rtol=0, atol=0)
        files = {target}
        if target == INDEX:
            files.update(json.loads((folder / INDEX).read_text())["weight_map"].values())
        assert set(os.listdir(folder)) == {"config.json", *files}
        for name in files - {INDEX}:
            with safetensors.safe_open(folder / name, "pt") as file:
                assert file.metadata() == {"format": "pt"}


def test_the_other_form_of_a_model_is_replaced_on_request(tmp_path):
    source = tmp_path / "a.nestbuf"
    nestbuf.save(source, {"w": np.zeros(2)})
    nestbuf.convert(source, tmp_path / INDEX)
    nestbuf.save(source, {"w": np.ones(2)})
    with pytest.raises(nestbuf.UsageError, match=INDEX):
        nestbuf.convert(source, tmp_path / "model.safetensors")
    nestbuf.convert(source, tmp_path / "model.safetensors", replace=True)
    assert sorted(os.listdir(tmp_path)) == ["a.nestbuf", "model.safetensors"]


@pytest.mark.filterwarnings("error")
def test_a_state_dicts_versions_are_no_loss(tmp_path):
    torch.save(torch.nn.BatchNorm1d(2).state_dict(), tmp_path / "a.pt")
    nestbuf.convert(tmp_path / "a.pt", tmp_path / "a.safetensors")
    with safetensors.safe_open(tmp_path / "a.safetensors", "pt") as file:
        assert (len(file.keys()), file.metadata()) == (5, {"format": "pt"})


@dataclasses.dataclass
class Quantized:
    codes: np.ndarray
    scale: float | Callable[[], float] = dataclasses.field(metadata={"static": True})


@pytest.mark.parametrize("target", ["model.safetensors", INDEX])
def test_static_data_is_left_out_only_on_request(tmp_path, target):
    source = tmp_path / "a.nestbuf"
    nestbuf.save(source, {"w": Quantized(np.ones(2, np.int8), 0.5)})
    with pytest.raises(nestbuf.UnsupportedError, match=r"at w: .*static data"):
        nestbuf.convert(source, tmp_path / target)
    with pytest.warns(UserWarning, match="static data"):
        nestbuf.convert(source, tmp_path / target, lossy=True)

    nestbuf.save(source, {"w": Quantized(np.ones(2, np.int8), lambda: 0.5)})
    assert command("convert", source, tmp_path / target) == 0


def test_a_tensors_attributes_count_in_a_diff_and_an_export(tmp_path):
    weight = torch.ones(2)
    weight.scale = 2
    nestbuf.save(source := tmp_path / "in.nestbuf", {"w": weight})
    assert not nestbuf.diff(source, {"w": weight})
    assert "other static data" in str(nestbuf.diff(source, {"w": weight.detach()}))
    with pytest.raises(nestbuf.UnsupportedError, match="no attributes on a tensor"):
        nestbuf.convert(source, tmp_path / "out.safetensors")


def test_what_pythons_json_writes_is_read(tmp_path):
    state = {"loss": math.nan, "range": [-math.inf, math.inf], "big": -(7**4000), "tiny": 5e-324}
    (tmp_path / "a.json").write_text(json.dumps(state))
    nestbuf.convert(tmp_path / "a.json", tmp_path / "a.nestbuf")
    assert repr(nestbuf.load(tmp_path / "a.nestbuf")) == repr(state)


def test_the_limit_on_a_files_size_is_trouble_and_leaves_nothing(tmp_path):
    nestbuf.save(tmp_path / "a.nestbuf", {"w": np.ones(10_000)})
    result = subprocess.run(
        f"ulimit -f 8; exec '{sys.executable}' -B -m nestbuf convert a.nestbuf b.safetensors",
        shell=True,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, os.listdir(tmp_path)) == (2, ["a.nestbuf"])
    assert "File too large" in result.stderr
