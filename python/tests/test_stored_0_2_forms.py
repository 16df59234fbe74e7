"""The rarer forms that release 0.2 stored from Python still open whole."""

import io
import pickle
import re
import shutil

import numpy as np
import pytest
import release_forms as forms
from release_forms import FOLDER

import nestbuf

DIGESTS = {
    name: digests
    for name, *digests in map(str.split, (FOLDER / "digests.txt").read_text().splitlines())
}


def pairs(name):
    """Each value as it loads, and as it was saved."""
    wanted = forms.VALUES[name]()
    for found, each in zip(nestbuf.load(FOLDER / f"{name}.nestbuf"), wanted, strict=True):
        assert type(found) is type(each)
        yield found, each


@pytest.mark.parametrize("name", forms.HASHED)
def test_values_keep_their_digests(name):
    assert forms.digests_of(forms.VALUES[name]()) == DIGESTS[name]
    assert forms.digests_of(nestbuf.load(FOLDER / f"{name}.nestbuf")) == DIGESTS[name]


def test_tensors_have_their_attributes():
    for found, wanted in pairs("tensor-attributes"):
        assert found.equal(wanted) and vars(found) == vars(wanted) != {}


def test_registered_classes_are_rebuilt():
    for found, wanted in pairs("pytrees"):
        assert repr(vars(found)) == repr(vars(wanted))


def test_pandas_scalars_and_arrow_columns():
    for found, wanted in pairs("pandas"):
        assert repr(found) == repr(wanted)
        assert getattr(found, "unit", None) == getattr(wanted, "unit", None)
        assert found.equals(wanted) if hasattr(wanted, "equals") else found == wanted


def test_a_list_config_and_a_node_keep_their_interpolations():
    from omegaconf import OmegaConf

    (items, wanted), (node, _) = pairs("configs")
    assert repr(items) == repr(wanted) and items[1] == 1
    assert OmegaConf.to_container(node) == {"rate": "${rate}"}
    assert node.rate == 0.5 and OmegaConf.is_readonly(node)


def test_batches():
    for found, wanted in pairs("batches"):
        assert repr(found.data) == repr(wanted.data)


def test_enums_as_keys_equal_their_values_without_their_classes():
    ((table, _), (key, wanted)) = pairs("keys")
    assert table == {2: 0, "gelu": 1} and key == wanted


def test_a_factory_that_was_a_function_comes_from_a_template():
    ((found, wanted),) = pairs("factories")
    assert found == wanted
    with pytest.raises(KeyError, match="factory was a function"):
        found["b"]
    assert nestbuf.load(FOLDER / "factories.nestbuf", like=[wanted])[0]["b"] == 7


def test_lightning_finds_the_classes_that_a_file_lists():
    import torch

    from nestbuf.integrations.lightning import CheckpointIO

    with pytest.raises(nestbuf.UnsupportedError, match="release_forms:Sizes"):
        CheckpointIO().load_checkpoint(FOLDER / "lightning.ckpt")
    with torch.serialization.safe_globals([forms.Sizes]):
        found = CheckpointIO().load_checkpoint(FOLDER / "lightning.ckpt")
    assert found == forms.lightning_checkpoint()


@pytest.mark.filterwarnings("ignore:.*step-0")
def test_a_runs_markers_keep_their_meaning(tmp_path):
    folder = shutil.copytree(FOLDER / "marked-run", tmp_path / "run")
    assert sorted(marker.suffix for marker in folder.glob(".*")) == [".bypassed", ".passed"]
    with nestbuf.CheckpointManager(folder, keep=1) as manager:
        assert manager.restore()[0] == 3
        manager.save(4, np.int8([4]))
    assert sorted(step.name[-1] for step in folder.glob("step-*")) == ["2", "4", "9"]
    assert [manager.restore(step=step)[1].item() for step in (2, 9)] == [2, 9]


def test_pickles_load(monkeypatch):
    monkeypatch.chdir(FOLDER)
    with forms.script() as square:
        found = pickle.loads((FOLDER / "objects.pickle").read_bytes())
    with found["log"] as log:
        assert (len(log), log[0]) == (1, forms.Sizes(3))
    assert type(found["random_state"]) is nestbuf.GlobalRandomState
    assert found["differences"] == forms.differences()
    assert str(found["differences"]) == "\n".join(map(str, found["differences"]))
    assert str(found["differences"][1]).count("b") and found["differences"][0].max_abs == 2
    assert [found["cached"]("a/b") for _ in range(2)] == ["b", "b"]
    assert found["cached"].cache_info().hits == 1 and found["cached_in_script"] is square
    assert "only a template" in repr(found["function"])
    with pytest.raises(KeyError, match="factory was a function"):
        found["factory"]["b"]


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_new_pickles_name_no_private_module(protocol, monkeypatch):
    monkeypatch.chdir(FOLDER)
    with forms.script():
        objects = [
            pickle.loads((folder / "objects.pickle").read_bytes())
            for folder in (FOLDER, FOLDER.parent)
        ]
        objects += filter(callable, (getattr(nestbuf, name) for name in nestbuf.__all__))
        objects.append(nestbuf.restore(io.BytesIO(nestbuf.dumps([1])), [0]))
        data = pickle.dumps(objects, protocol)
        assert not re.findall(rb"nestbuf[\w.]*\._\w+", data)
        assert len(pickle.loads(data)) == len(objects)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_scripts_cached_function_pickles_with_any_protocol(protocol):
    with forms.script() as square:
        assert pickle.loads(pickle.dumps(square, protocol)) is square
