"""The plugin for Lightning, and OmegaConf's configs."""

import dataclasses
import enum
import io
import os
import pathlib
import runpy
import types

import lightning
import pytest
import torch
from lightning.pytorch.plugins import AsyncCheckpointIO
from lightning.pytorch.utilities import AttributeDict
from omegaconf import DictConfig, OmegaConf
from torchdata.stateful_dataloader import StatefulDataLoader
from trainer_runs import TOKENS, Net, lightning_trainer

import nestbuf
from nestbuf.integrations.lightning import CheckpointIO, KeepRandomState

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:::torchdata")
SECOND_EPOCH = "epoch=1-step=12.ckpt"


class Mode(enum.Enum):
    FAST = 1


@dataclasses.dataclass
class Sizes:
    width: int = 8
    mode: Mode = Mode.FAST


class Configured(Net):
    def __init__(self, config):
        super().__init__()
        self.save_hyperparameters(config)


def fitted(folder, model=None, resume=None, **options):
    model, trainer = model or Net(), lightning_trainer(folder, **options)
    trainer.fit(model, ckpt_path=resume)
    return nestbuf.structural_hash([model.state_dict(), trainer.optimizers[0].state_dict()])


def saved(model, file):
    trainer = lightning_trainer(file.parent)
    trainer.strategy.connect(model)
    trainer.save_checkpoint(file)
    return file


@pytest.mark.parametrize("kind", ["ours", "stock", "background"])
def test_a_resume_ends_with_the_same_bits(tmp_path, kind):
    plugins = {"ours": CheckpointIO(), "background": AsyncCheckpointIO(CheckpointIO())}.get(kind)
    end = fitted(tmp_path / "a", plugins=plugins)
    file = tmp_path / "a" / SECOND_EPOCH
    assert file.read_bytes().startswith(b"PK" if kind == "stock" else b"\x89NESTBUF")
    assert fitted(tmp_path / "b", resume=file) == end
    last = Net.load_from_checkpoint(tmp_path / "a/last.ckpt")
    again = Net.load_from_checkpoint(io.BytesIO((tmp_path / "b/last.ckpt").read_bytes()))
    assert nestbuf.structural_equal(last.state_dict(), again.state_dict())


def test_a_resume_inside_an_epoch_ends_with_the_same_bits(tmp_path):
    class Stateful(Net):
        def train_dataloader(self):
            return StatefulDataLoader(TOKENS, 4)

    end = fitted(tmp_path / "a", Stateful(), every=4)
    assert fitted(tmp_path / "b", Stateful(), tmp_path / "a/epoch=1-step=8.ckpt", every=4) == end


@pytest.mark.parametrize("interval", [1.0, 3])
def test_a_resume_from_a_validation_ends_with_the_same_bits(tmp_path, interval):
    class Validated(Net):
        validation_step, val_dataloader = Net.training_step, Net.train_dataloader

    options = {"epochs": 3, "val_check_interval": interval, "check_val_every_n_epoch": 2}
    end = fitted(tmp_path / "a", Validated(), **options)
    assert fitted(tmp_path / "b", Validated(), tmp_path / "a" / SECOND_EPOCH, **options) == end


@pytest.mark.parametrize("start", ["~", "file://{}"])
def test_a_name_means_what_it_does_to_lightning(tmp_path, monkeypatch, start):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    name = f"{start.format(tmp_path)}/new/a.ckpt"
    CheckpointIO().save_checkpoint({"epoch": 1}, name)
    assert os.listdir(tmp_path) == ["new"]
    assert CheckpointIO().load_checkpoint(name) == {"epoch": 1}


def test_it_loads_what_the_stock_plugin_would(tmp_path):
    fitted(tmp_path, plugins=None, epochs=1)
    stock = torch.load(tmp_path / "last.ckpt")
    CheckpointIO().save_checkpoint(stock, tmp_path / "new/a.ckpt")
    loaded = CheckpointIO().load_checkpoint(tmp_path / "new/a.ckpt")
    assert nestbuf.structural_equal(loaded, stock, check_types=True)
    assert loaded["state_dict"]._metadata == stock["state_dict"]._metadata
    for is_zip in (True, False):
        torch.save(stock, data := io.BytesIO(), _use_new_zipfile_serialization=is_zip)
        data.seek(0)
        model = Net.load_from_checkpoint(data)
        assert nestbuf.structural_equal(model.state_dict(), stock["state_dict"])
    CheckpointIO().remove_checkpoint(tmp_path / "new/a.ckpt")
    with pytest.raises(FileNotFoundError):
        CheckpointIO().load_checkpoint(tmp_path / "new/a.ckpt")


def test_the_random_state_displaces_nothing_and_is_not_dropped_in_silence():
    trainer = types.SimpleNamespace(world_size=1, validating=True)
    checkpoint = {"random_state": "the user's"}
    KeepRandomState().on_save_checkpoint(trainer, None, checkpoint)
    assert checkpoint["random_state"] == "the user's"
    trainer.world_size, trainer.state = 2, types.SimpleNamespace(fn="fit")
    with pytest.warns(UserWarning, match="those of 1 processes, and this run has 2"):
        KeepRandomState().on_load_checkpoint(trainer, None, checkpoint)


def test_damage_is_noticed(tmp_path):
    file = saved(Net(), tmp_path / "a.ckpt")
    data = bytearray(file.read_bytes())
    data[70] ^= 1
    file.write_bytes(data)
    with pytest.raises(nestbuf.CorruptError, match=r"a\.ckpt"):
        Net.load_from_checkpoint(file)
    with pytest.raises(nestbuf.CorruptError, match=r"a\.ckpt"):
        fitted(tmp_path, resume=file)
    for size in (20, 3, 0):
        os.truncate(file, size)
        with pytest.raises(nestbuf.CorruptError, match=r"a\.ckpt"):
            Net.load_from_checkpoint(file)


def test_map_location_places_the_model(tmp_path):
    file = saved(Net(width=3), tmp_path / "a.ckpt")
    for place in ("cpu", torch.device("cpu"), {"cuda:0": "cpu"}, lambda storage, _: storage):
        assert Net.load_from_checkpoint(file, place).hparams.width == 3
    weights = CheckpointIO().load_checkpoint(file, {"cpu": "meta"})["state_dict"]
    assert weights["layers.0.weight"].is_meta


def test_a_url_works(s3):
    model = Net(width=3)
    trainer = lightning_trainer("s3://bucket/run", 1)
    trainer.fit(model)
    loaded = Net.load_from_checkpoint("s3://bucket/run/last.ckpt")
    assert nestbuf.structural_equal(loaded.state_dict(), model.state_dict())


def config():
    model = {"width": "${data.size}", "later": "???", "text": r"\${x}", "sizes": Sizes}
    whole = OmegaConf.create({"data": {"size": 4, "list": [1, {"a": None}]}, "model": model})
    OmegaConf.set_struct(whole.data, True)
    return whole


def test_omegaconf_hyperparameters_come_back(tmp_path):
    loaded = Configured.load_from_checkpoint(saved(Configured(config()), tmp_path / "a.ckpt"))
    assert type(loaded.hparams) is DictConfig and loaded.hparams == config()
    assert loaded.hparams.model.sizes.mode is Mode.FAST
    inner = Net.load_from_checkpoint(saved(Net(config().model), tmp_path / "a.ckpt")).hparams.config
    assert type(inner) is DictConfig and (inner.width, inner.text) == (4, "${x}")


def test_a_data_modules_hyperparameters_come_back(tmp_path):
    class Data(lightning.LightningDataModule):
        def __init__(self, config):
            super().__init__()
            self.save_hyperparameters(config)

        train_dataloader = Net.train_dataloader

    lightning_trainer(tmp_path, 1).fit(Net(), Data(config().data))
    assert Data.load_from_checkpoint(tmp_path / "last.ckpt").hparams == config().data


def test_a_config_keeps_its_interpolations_and_flags():
    model = nestbuf.loads(nestbuf.dumps(config().model), types=[Mode])
    assert OmegaConf.is_missing(model, "later") and OmegaConf.is_interpolation(model, "width")
    whole = model._get_root()
    whole.data.size = 5
    assert model.width == 5 and OmegaConf.is_struct(whole.data) and not OmegaConf.is_struct(model)
    assert nestbuf.structural_hash(model) != nestbuf.structural_hash(config().model)
    assert nestbuf.loads(nestbuf.dumps(config().model.copy()), types=[Mode]).width == 4
    assert nestbuf.loads(nestbuf.dumps(config().data.list)) == [1, {"a": None}]


def test_a_users_class_comes_back_only_if_it_is_allowed(tmp_path):
    file = saved(Net(Sizes(3)), tmp_path / "a.ckpt")
    with pytest.raises(nestbuf.UnsupportedError, match=r"Sizes.*add_safe_globals"):
        Net.load_from_checkpoint(file)
    assert Net.load_from_checkpoint(file, weights_only=False).hparams.config == Sizes(3)
    with torch.serialization.safe_globals([Sizes]):
        assert Net.load_from_checkpoint(file).hparams.config == Sizes(3)
    known = Net.load_from_checkpoint(saved(Net(AttributeDict(mode=Mode.FAST)), file))
    assert known.hparams.config.mode is Mode.FAST


@pytest.mark.parametrize("value", [torch.nn.Linear(1, 1), [torch.nn.ReLU()], torch.optim.Adam])
def test_a_hyperparameter_that_needs_pickle_is_refused(tmp_path, value):
    with pytest.raises(nestbuf.UnsupportedError, match="config"):
        saved(Net(value), tmp_path / "a.ckpt")
    assert not os.listdir(tmp_path)


def test_the_example_runs_and_resumes(tmp_path):
    example = pathlib.Path(__file__).parents[2] / "examples/python/train_lightning.py"
    main = runpy.run_path(str(example))["main"]
    whole = main(str(tmp_path / "a"))
    main(str(tmp_path / "b"), "2")
    assert nestbuf.structural_equal(main(str(tmp_path / "b")).state_dict(), whole.state_dict())
