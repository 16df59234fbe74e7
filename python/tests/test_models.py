"""Safetensors files and model folders, as the real libraries write them."""

import io
import os
import pathlib
import runpy
import sys

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
import transformers

import nestbuf

EXAMPLE = pathlib.Path(__file__).parents[2] / "examples" / "python" / "hub_model.py"
ARRAYS = {"w": np.arange(12, dtype=np.float32).reshape(4, 3), "n": np.int8([1, 2, 3])}


def tiny_gpt2():
    config = transformers.GPT2Config(
        n_layer=2, n_head=2, n_embd=8, vocab_size=32, n_positions=16, bos_token_id=0, eos_token_id=0
    )
    return transformers.GPT2LMHeadModel(config).eval()


def assert_same(state, expected):
    assert state.keys() == expected.keys()
    for name, tensor in expected.items():
        assert type(state[name]) is type(tensor)
        assert state[name].dtype == tensor.dtype
        assert state[name].tolist() == tensor.tolist()


@pytest.fixture
def file(tmp_path):
    safetensors.numpy.save_file(ARRAYS, tmp_path / "a.safetensors", {"by": "test"})
    return tmp_path / "a.safetensors"


def test_a_file_is_read_whole_by_rows_and_in_place(file):
    assert_same(nestbuf.load(file), ARRAYS)
    assert_same(nestbuf.load(io.BytesIO(file.read_bytes())), ARRAYS)
    with nestbuf.open(file) as reader:
        assert reader.metadata == {"by": "test"}
        assert reader.at("w")[1:3].tolist() == ARRAYS["w"][1:3].tolist()
        assert_same(reader.mapped(), ARRAYS)
    live = {name: np.zeros_like(array) for name, array in ARRAYS.items()}
    nestbuf.restore(file, dict(live), in_place=True)
    assert_same(live, ARRAYS)


def test_format_pt_gives_tensors(file):
    tensors = {
        "h": torch.ones(2, 3, dtype=torch.bfloat16),
        "e": torch.ones(0),
        "s": torch.tensor(3),
    }
    safetensors.torch.save_file(tensors, file, {"format": "pt"})
    assert_same(nestbuf.load(file), tensors)
    assert type(nestbuf.load(file, framework="numpy")["s"]) is np.ndarray


def test_verify_says_what_it_could_not_check(file):
    reader = nestbuf.open(file)
    assert not reader.has_checksums
    with pytest.warns(UserWarning, match="elements are not checked"):
        reader.verify()
    os.truncate(file, file.stat().st_size - 1)
    with pytest.raises(nestbuf.CorruptError, match="cut off"):
        reader.verify()


@pytest.mark.parametrize("layout", ["single", "index", "no index", "symlinks", "url"])
def test_a_model_folder_is_loaded(tmp_path, layout):
    model, folder = tiny_gpt2(), tmp_path / "model"
    model.save_pretrained(folder, max_shard_size="1GB" if layout == "single" else "2KB")
    if layout == "no index":
        (folder / "model.safetensors.index.json").unlink()
    elif layout == "symlinks":
        for number, path in enumerate(list(folder.iterdir())):
            path.rename(tmp_path / str(number))
            path.symlink_to(f"../{number}")
    elif layout == "url":
        import fsspec

        fsspec.filesystem("memory").put(str(folder), f"{tmp_path}/copy", recursive=True)
        folder = f"memory://{tmp_path}/copy"
    expected = model.state_dict()
    del expected["lm_head.weight"]
    assert_same(nestbuf.load(folder), expected)


def test_the_output_folder_of_a_trainer_names_its_newest_checkpoint(tmp_path):
    for name in ("checkpoint-500", "checkpoint-1000", "checkpoint-2000-old", "runs"):
        (tmp_path / name).mkdir()
    with pytest.raises(nestbuf.UsageError, match=r'name one of them.* "checkpoint-1000"$'):
        nestbuf.open(tmp_path)


def test_a_name_that_the_template_ties_is_not_missing(tmp_path):
    saved, live = tiny_gpt2(), tiny_gpt2()
    saved.save_pretrained(tmp_path)
    new = nestbuf.load(tmp_path, like=live.state_dict())
    assert_same(new, saved.state_dict())
    assert new["lm_head.weight"].data_ptr() == new["transformer.wte.weight"].data_ptr()
    assert not nestbuf.restore(tmp_path, live.state_dict(), in_place=True).report.missing
    assert_same(live.state_dict(), saved.state_dict())

    untied = live.state_dict() | {"lm_head.weight": live.lm_head.weight.detach().clone()}
    with pytest.raises(nestbuf.RestoreError, match="lm_head"):
        nestbuf.restore(tmp_path, untied, in_place=True)
    with pytest.raises(nestbuf.RestoreError, match="lm_head"):
        nestbuf.load(tmp_path, like=untied)


def test_the_example_runs_on_a_folder_like_the_hubs(tmp_path, monkeypatch, capfd):
    model = tiny_gpt2()
    masks = {f"h.{n}.attn.bias": torch.ones(1, 1, 16, 16).tril() for n in range(2)}
    model.config.save_pretrained(tmp_path)
    weights = model.transformer.state_dict() | masks
    safetensors.torch.save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    monkeypatch.setattr(sys, "argv", ["hub_model.py", f"{tmp_path}/out.nestbuf", str(tmp_path)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert capfd.readouterr().out.splitlines() == [
        "restored 29 tensors, and passed over 2 masks",
        "the logits are those of from_pretrained",
        "- h.0.attn.bias  float32[1,1,16,16]",
        "- h.1.attn.bias  float32[1,1,16,16]",
    ]
