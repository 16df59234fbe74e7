"""The drop-in for Hugging Face's Trainer, against the stock one."""

import dataclasses
import gc
import json
import os
import pathlib
import runpy
import shutil
import subprocess
import sys
import threading
import zipfile

import peft
import pytest
import torch
import transformers
from trainer_runs import EXAMPLES, TOKENS, gpt, hugging_face
from transformers import trainer_jit_checkpoint

import nestbuf
from nestbuf.integrations import _trainer_folders
from nestbuf.integrations.transformers import Trainer

HERE = pathlib.Path(__file__).parent
FILES = [
    "checksums.nestbuf",
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "optimizer.nestbuf",
    "optimizer.pt",
    "rng_state.nestbuf",
    "scheduler.nestbuf",
    "scheduler.pt",
    "trainer_state.json",
    "training_args.json",
]


@dataclasses.dataclass
class Arguments(transformers.TrainingArguments):
    data: pathlib.Path = pathlib.Path("corpus")


def trained(folder, resume=None, **options):
    trainer = hugging_face(folder, **options)
    trainer.train(resume)
    return trainer


def bits(trainer):
    return nestbuf.structural_hash([trainer.model.state_dict(), trainer.optimizer.state_dict()])


def steps(folder):
    return sorted(int(name.removeprefix("checkpoint-")) for name in os.listdir(folder))


def flip(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Each `train` collects garbage, which would walk all that the other tests have imported."""
    gpt()
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A folder with a run of each Trainer, and the bits that both end with."""
    root = tmp_path_factory.mktemp("runs")
    end = bits(trained(root / "stock", cls=transformers.Trainer))
    assert bits(trained(root / "ours")) == end
    return root, end


def copy_of(runs, name, tmp_path):
    return shutil.copytree(runs[0] / name, tmp_path / name)


def test_a_checkpoint_has_what_the_stock_one_has_and_no_pickle(runs, tmp_path):
    assert steps(runs[0] / "ours") == [2, 4, 6, 8]
    ours, stock = (runs[0] / name / "checkpoint-4" for name in ("ours", "stock"))
    assert sorted(os.listdir(ours)) == FILES
    models = [transformers.AutoModelForCausalLM.from_pretrained(each) for each in (ours, stock)]
    assert torch.equal(models[0](TOKENS).logits, models[1](TOKENS).logits)
    assert (ours / "trainer_state.json").read_text() == (stock / "trainer_state.json").read_text()
    assert nestbuf.structural_equal(nestbuf.load(ours), nestbuf.load(stock))
    for name in ("optimizer.pt", "scheduler.pt", "rng_state.pth"):
        target = (tmp_path / name).with_suffix(".nestbuf")
        nestbuf.convert(stock / name, target)
        with transformers.trainer_pt_utils.safe_globals():
            expected = torch.load(stock / name)
        assert nestbuf.structural_equal(nestbuf.load(target), expected, check_types=True)
        if name != "rng_state.pth":
            assert nestbuf.structural_equal(nestbuf.load(ours / target.name), expected)


@pytest.mark.parametrize("name", ["ours", "stock"])
@pytest.mark.parametrize("step", [4, 6, 8])
def test_a_resume_ends_with_the_same_bits(runs, tmp_path, name, step):
    trainer = trained(tmp_path, str(runs[0] / name / f"checkpoint-{step}"))
    assert (trainer.state.global_step, bits(trainer)) == (8, runs[1])


def test_the_stock_trainer_refuses_to_resume_and_says_what_can(runs, tmp_path):
    folder = runs[0] / "ours/checkpoint-4"
    with pytest.raises(ValueError, match=r"Resume .* with nestbuf\.integrations\.transformers"):
        trained(tmp_path, str(folder), cls=transformers.Trainer)
    for file in folder.glob("*.pt"):
        with zipfile.ZipFile(file) as archive:
            assert archive.namelist() == ["notice/version", "notice/byteorder"]


def test_an_edited_checkpoint_resumes_from_what_it_now_holds(runs, tmp_path):
    folder = shutil.copytree(runs[0] / "ours/checkpoint-2", tmp_path / "edited")
    (folder / "checksums.nestbuf").unlink()
    with pytest.warns(UserWarning, match="lacks checksums"):
        over = shutil.copytree(folder, tmp_path / "saved-over")
        shutil.copytree(runs[0] / "stock/checkpoint-4", over, dirs_exist_ok=True)
        assert bits(trained(tmp_path, str(over))) == runs[1]
        (folder / "optimizer.nestbuf").unlink()
        optimizer = trained(tmp_path, str(folder), max_steps=3).optimizer
    assert optimizer.state_dict()["state"][0]["step"] == 1


def test_a_run_is_not_taken_for_a_damaged_checkpoint(runs, tmp_path):
    with pytest.raises(nestbuf.UsageError, match="is a whole run"):
        trained(tmp_path, str(runs[0] / "ours"))


def test_arguments_may_hold_what_json_cannot(tmp_path):
    Trainer(gpt(), Arguments(tmp_path, use_cpu=True, max_steps=1), train_dataset=EXAMPLES).train()
    saved = json.loads((tmp_path / "checkpoint-1/training_args.json").read_text())
    assert (saved["data"], saved["max_steps"]) == ("corpus", 1)


@pytest.mark.parametrize("harm", [flip, os.remove])
def test_harm_to_any_file_is_noticed(runs, tmp_path, harm):
    for name in FILES:
        folder = shutil.copytree(runs[0] / "ours/checkpoint-8", tmp_path / name / "checkpoint-8")
        harm(folder / name)
        with pytest.raises(nestbuf.CorruptError, match=f"(?s)no checkpoint is intact.*{name}"):
            trained(folder.parent, True)


@pytest.mark.parametrize(
    ("name", "file", "harm"),
    [
        ("ours", "model.safetensors", flip),
        ("stock", "trainer_state.json", os.remove),
        ("stock", "optimizer.pt", lambda file: os.truncate(file, 900)),
        ("stock", "rng_state.pth", flip),
    ],
)
def test_a_resume_falls_back_and_replaces_the_damage(runs, tmp_path, name, file, harm):
    run = copy_of(runs, name, tmp_path)
    harm(run / "checkpoint-8" / file)
    (run / "checkpoint-8/notes.txt").write_text("mine")
    with pytest.raises(nestbuf.CorruptError, match=file):
        trained(run, str(run / "checkpoint-8"))
    with pytest.warns(UserWarning, match=f"resuming from checkpoint-6, past .*{file}"):
        assert bits(trained(run, True)) == runs[1]
    assert sorted(os.listdir(run / "checkpoint-8")) == sorted([*FILES, "notes.txt"])
    nestbuf.open(run / "checkpoint-8").verify()


def test_a_damaged_checkpoint_displaces_no_intact_one(runs, tmp_path):
    run = copy_of(runs, "ours", tmp_path)
    flip(run / "checkpoint-8/config.json")
    with pytest.warns(UserWarning, match="resuming from"):
        trained(run, True, max_steps=7, save_total_limit=2)
    assert steps(run) == [6, 7]


def test_a_checkpoint_that_is_saved_again_stays_private(runs, tmp_path):
    run = copy_of(runs, "ours", tmp_path)
    modes = {run / "checkpoint-8": 0o700, run / "checkpoint-8/optimizer.nestbuf": 0o600}
    for path, mode in modes.items():
        path.chmod(mode)
    trained(run, str(run / "checkpoint-6"))
    assert {path: path.stat().st_mode & 0o777 for path in modes} == modes


def test_a_kill_between_the_two_renames_of_a_replacement_loses_nothing(runs, tmp_path):
    aside = tmp_path / "_nestbuf-unfinished-0/replaced/checkpoint-6"
    shutil.copytree(runs[0] / "ours/checkpoint-6", aside)
    assert bits(trained(tmp_path, True)) == runs[1]
    assert steps(tmp_path) == [6, 8]


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_the_limit_and_the_best_model_are_the_stock_ones(tmp_path, limit):
    options = {"eval_strategy": "steps", "eval_steps": 2, "load_best_model_at_end": True}
    options |= {"save_total_limit": limit, "greater_is_better": True}  # So an early step is best.
    ours = trained(tmp_path / "ours", **options)
    stock = trained(tmp_path / "stock", cls=transformers.Trainer, **options)
    assert (bits(ours), steps(tmp_path / "ours")) == (bits(stock), steps(tmp_path / "stock"))
    assert ours.state.best_global_step == stock.state.best_global_step < 8
    best = tmp_path / f"ours/checkpoint-{ours.state.best_global_step}"
    saved = json.loads((best / "trainer_state.json").read_text())
    assert saved["best_model_checkpoint"] == ours.state.best_model_checkpoint == str(best)


def test_an_adapter_loads_and_resumes(tmp_path):
    def lora():
        return peft.get_peft_model(gpt(), peft.LoraConfig(lora_dropout=0.1, fan_in_fan_out=True))

    whole = trained(tmp_path / "a", model=lora())
    assert bits(trained(tmp_path / "b", str(tmp_path / "a/checkpoint-4"), model=lora())) == bits(
        whole
    )
    loaded = peft.PeftModel.from_pretrained(gpt(), tmp_path / "a/checkpoint-8")
    assert torch.equal(loaded.eval()(TOKENS).logits, whole.model.eval()(TOKENS).logits)
    assert nestbuf.open(tmp_path / "a/checkpoint-8").has_checksums


def test_sharded_weights_load(runs, tmp_path, monkeypatch):
    split = transformers.modeling_utils.split_torch_state_dict_into_shards
    monkeypatch.setattr(
        transformers.modeling_utils,
        split.__name__,
        lambda *args, **options: split(*args, **options | {"max_shard_size": 2000}),
    )
    trained(tmp_path / "a")
    folder = tmp_path / "a/checkpoint-4"
    assert len(list(folder.glob("model-*"))) > 1
    assert nestbuf.structural_equal(
        nestbuf.load(folder), nestbuf.load(runs[0] / "ours" / folder.name)
    )


def test_training_goes_on_while_a_checkpoint_is_written(runs, tmp_path, monkeypatch):
    moved_on, seen, publish = threading.Event(), [], _trainer_folders.Workspace.publish

    class Watch(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **others):
            if state.global_step == 4:
                seen.extend(tmp_path.glob("checkpoint-*"))
                moved_on.set()

    monkeypatch.setattr(
        _trainer_folders.Workspace, "publish", lambda *args: moved_on.wait(60) and publish(*args)
    )
    trained(tmp_path, given={"callbacks": [Watch]})
    assert not seen
    for name in ("model.safetensors", "optimizer.nestbuf"):
        file = f"checkpoint-2/{name}"
        assert (tmp_path / file).read_bytes() == (runs[0] / "ours" / file).read_bytes()


def test_a_failed_background_save_stops_training_and_leaves_nothing(tmp_path):
    (tmp_path / "checkpoint-2").write_text("in the way")
    with pytest.raises(NotADirectoryError):
        trained(tmp_path)
    assert steps(tmp_path) == [2]


def test_callbacks_and_subclasses_find_the_folder_and_may_change_it(runs, tmp_path):
    def change(folder, step):
        with open(f"{folder}/checkpoint-{step}/config.json", "a") as file:
            file.write(" ")

    class Callback(transformers.TrainerCallback):
        def on_save(self, args, state, control, **others):
            change(args.output_dir, state.global_step)

    class Subclass(Trainer):
        def _save_checkpoint(self, model, trial):
            super()._save_checkpoint(model, trial)
            change(self._get_output_dir(trial), self.state.global_step)

    class Mixed(Trainer, transformers.Seq2SeqTrainer):
        pass

    trained(tmp_path / "a", given={"callbacks": [Callback]})
    trained(tmp_path / "b", cls=Subclass)
    for name in "ab":
        assert (tmp_path / name / "checkpoint-4/config.json").read_text().endswith(" ")
        assert bits(trained(tmp_path / "c", str(tmp_path / name / "checkpoint-4"))) == runs[1]
    arguments = transformers.Seq2SeqTrainingArguments(tmp_path / "d", use_cpu=True, max_steps=1)
    Mixed(gpt(), arguments, train_dataset=[{"input_ids": TOKENS[0], "labels": TOKENS[0]}]).train()
    assert sorted(os.listdir(tmp_path / "d/checkpoint-1")) == FILES


def test_the_stock_handler_of_sigterm_gets_a_whole_checkpoint(runs, tmp_path):
    trainer = trained(tmp_path, max_steps=1, save_strategy="no")
    trainer_jit_checkpoint.CheckpointManager(trainer).execute_jit_checkpoint()
    assert sorted(os.listdir(tmp_path / "checkpoint-1")) == FILES


def test_the_scaler_is_saved_and_only_the_model_on_request(tmp_path):
    def scaled(resume, scale):
        trainer = hugging_face(tmp_path / "a", max_steps=2)
        trainer.accelerator.scaler = torch.amp.GradScaler("cpu", scale)
        trainer.train(resume)
        return trainer.accelerator.scaler.get_scale()

    assert scaled(None, 4.0) == scaled(True, 8.0) == 4.0
    trained(tmp_path / "b", save_only_model=True)
    assert [f.name for f in tmp_path.glob("b/checkpoint-8/*.nestbuf")] == ["checksums.nestbuf"]


def test_a_missing_hook_is_named(tmp_path, monkeypatch):
    monkeypatch.delattr(transformers.Trainer, "_save_rng_state")
    with pytest.raises(nestbuf.UnsupportedError, match=r"has no _save_rng_state; .* tested with"):
        hugging_face(tmp_path)


def test_the_example_runs_and_resumes(tmp_path):
    main = runpy.run_path(str(HERE.parents[1] / "examples/python/train_transformers.py"))["main"]
    main(str(tmp_path))
    end = nestbuf.load(tmp_path / "checkpoint-30")
    shutil.rmtree(tmp_path / "checkpoint-30")
    main(str(tmp_path))
    assert nestbuf.structural_equal(nestbuf.load(tmp_path / "checkpoint-30"), end)


def test_killed_runs_end_with_the_same_bits():
    command = [sys.executable, HERE / "trainer_kills.py", "1", "trainer", "lightning"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.stdout.count("the same bits") == 2, result.stderr
