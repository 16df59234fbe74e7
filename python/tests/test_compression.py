"""Compressed files and deltas, through every call that writes or reads one."""

import io
import json
import os

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from checkpoint_support import CountingFile, assert_identical, run_python
from safetensors.numpy import load_file, save_file

import nestbuf
import nestbuf.distributed
from nestbuf import _core
from nestbuf._frameworks import FRAMEWORKS


def weights(step=0, rows=300):
    """Each step moves a few elements of `w`, which has two chunks."""
    random = np.random.default_rng(0)
    w = random.normal(0, 0.02, (rows, 1000)).astype("f4")
    w.reshape(-1)[::97] += np.float32(step * 1e-6)
    return {"w": w, "frozen": random.normal(size=500), "ids": np.arange(900) + step}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capfd):
    def run(line, status=0):
        assert _core.run_command([b"nestbuf", *os.fsencode(line).split()]) == status
        return "".join(capfd.readouterr())

    return run


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def test_every_reader_takes_a_compressed_file():
    state = weights() | {"t": torch.ones(40, 50).bfloat16().T, "none": np.ones(0), "step": 3}
    nestbuf.save("a.nestbuf", state, compress=True)
    data = nestbuf.dumps(state, compress=True)
    assert len(data) == os.path.getsize("a.nestbuf") < 0.86 * len(nestbuf.dumps(state))
    nestbuf.save("memory://compressed/a.nestbuf", state, compress=True)
    twice = io.BytesIO(data + data)
    reader = nestbuf.open("a.nestbuf")
    reader.verify()
    for found in (
        nestbuf.load("a.nestbuf", verify=False),
        nestbuf.load("memory://compressed/a.nestbuf"),
        nestbuf.load(Pipe(data)),
        nestbuf.load(twice),
        nestbuf.load(twice),
        nestbuf.loads(data, copy=False),
        reader.mapped(),
        nestbuf.restore(reader, weights(5) | {"t": None, "none": None, "step": 0}).state,
    ):
        assert_identical({key: found[key] for key in state}, state)
    file = CountingFile(data)
    assert_identical(nestbuf.open(file).at("w")[270:280], state["w"][270:280])
    assert sum(file.reads) < 150_000


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize("run", ["run", "memory://compressed/run"])
def test_steps_are_compressed(run, command):
    with nestbuf.CheckpointManager(run, compress=True, incremental=run == "run") as manager:
        for step in (1, 2, 3):
            manager.save(step, weights() | {"ids": np.arange(900) + step})
        manager.delete(2)
    expected = weights() | {"ids": np.arange(900) + 3}
    assert_identical(nestbuf.CheckpointManager(run).restore(like=weights(7))[1], expected)

    state = {"w": torch.from_numpy(weights()["w"])}
    dcp.save(state, storage_writer=nestbuf.distributed.Writer(run, step=4, compress=True))
    live = {"w": torch.zeros(300, 1000)}
    dcp.load(live, storage_reader=nestbuf.distributed.Reader(run, step=4))
    assert_identical(live, state)
    if run == "run":
        for step in (3, 4):
            listing = json.loads(command(f"ls --json run/step-0000000{step} w"))
            assert listing["entries"][0]["stored_bytes"] < 0.86 * listing["entries"][0]["bytes"]


@pytest.mark.parametrize(
    "form", ["live", "file", "compressed", "url", "reader", "object", "bytes", "step"]
)
def test_a_base_takes_any_form(form):
    name = {"url": "memory://compressed/old.nestbuf"}.get(form, "old.nestbuf")
    nestbuf.save(name, weights(), compress=form == "compressed")
    nestbuf.CheckpointManager("run", background=False).save(1, weights())
    others = {
        "live": weights,
        "reader": lambda: nestbuf.open(name),
        "object": lambda: io.BytesIO(nestbuf.dumps(weights())),
        "bytes": lambda: nestbuf.dumps(weights()),
        "step": lambda: "run",
    }
    base = others.get(form, lambda: name)
    new = weights(1) | {"extra": np.ones(3), "frozen": np.ones(4), "step": 1}
    nestbuf.save("delta.nestbuf", new, base=base())
    assert os.path.getsize("delta.nestbuf") < 12_000
    assert_identical(nestbuf.load("delta.nestbuf", base=base()), new)
    assert_identical(nestbuf.load("delta.nestbuf", base=weights()), new)
    assert_identical(nestbuf.load("delta.nestbuf", subtree="extra"), new["extra"])

    own = "run/step-00000001/index.nestbuf" if form == "step" else name
    with pytest.raises(nestbuf.UsageError, match="holds the delta's base"):
        nestbuf.save(own, new, base=base())
    assert_identical(nestbuf.load(name), weights())


def test_no_file_that_a_base_needs_is_replaced():
    nestbuf.save("0.nestbuf", weights())
    for step in (1, 2):  # One name serves each update in turn.
        nestbuf.save("update.nestbuf", weights(step), base=weights(step - 1))
    nestbuf.save("1.nestbuf", weights(1), base="0.nestbuf")
    chain = nestbuf.open("1.nestbuf", base="0.nestbuf")
    assert_identical(nestbuf.load("update.nestbuf", base=chain), weights(2))
    os.symlink("0.nestbuf", "link.nestbuf")
    save_file(weights(1), "model.bin")
    for name, base in [("link.nestbuf", chain), ("1.nestbuf", chain), ("model.bin", "model.bin")]:
        with pytest.raises(nestbuf.UsageError, match="the delta's base"):
            nestbuf.save(name, weights(2), base=base)
    with open("0.nestbuf", "r+b") as file:
        for base in ("link.nestbuf", file):
            with pytest.raises(nestbuf.UsageError, match="holds the delta's base"):
                nestbuf.save(file, weights(1), base=base)
    assert_identical(nestbuf.load("0.nestbuf"), weights())


def test_a_base_that_has_changed_along_with_the_model_is_not_relied_on():
    model = torch.nn.Linear(20, 20)
    nestbuf.save("0.nestbuf", base := model.state_dict())
    torch.nn.init.ones_(model.weight)
    with pytest.warns(UserWarning, match="must not share the state's memory"):
        nestbuf.save("1.nestbuf", model.state_dict(), base=base)
    assert nestbuf.load("1.nestbuf", base="0.nestbuf")["weight"].eq(1).all()


@pytest.mark.filterwarnings("error")
def test_a_base_that_serves_no_tensor_gets_a_warning():
    state, base, stream = {"model": weights(1)}, weights(), io.BytesIO()
    with pytest.warns(UserWarning, match="the base was not used") as told:
        nestbuf.save("1.nestbuf", state, base=base)
        nestbuf.save(stream, state, base=base)
        data = nestbuf.dumps(state, base=base)
    assert [each.filename for each in told] == [__file__] * 3
    assert data == stream.getvalue() == nestbuf.dumps(state, compress=True)
    assert_identical(nestbuf.load("1.nestbuf"), state)
    nestbuf.dumps(state | {"w": base["w"] + 1}, base=base)
    nestbuf.dumps({"step": 1}, base={"step": 0})


def test_a_file_that_a_live_base_was_partly_loaded_from_is_kept():
    nestbuf.save("0.nestbuf", weights())
    live = nestbuf.load("0.nestbuf") | {"head": np.zeros(3)}
    with pytest.raises(nestbuf.UsageError, match="holds the delta's base"):
        nestbuf.save("0.nestbuf", weights(1) | {"head": np.ones(3)}, base=live)
    nestbuf.save("1.nestbuf", weights(1))  # This shares a tensor with its base, but is not needed.
    nestbuf.save("1.nestbuf", weights(1), base="0.nestbuf")
    assert_identical(nestbuf.load("1.nestbuf", base="0.nestbuf"), weights(1))


@pytest.mark.parametrize("base", [True, 100, ["0.nestbuf", "1.nestbuf"]])
def test_what_cannot_be_a_base_is_refused(base):
    with pytest.raises(TypeError, match="base is"):
        nestbuf.dumps(weights(), base=base)


@pytest.mark.parametrize("verify_first", [True, False])
def test_a_wrong_base_changes_nothing(verify_first):
    nestbuf.save("delta.nestbuf", weights(1), base=weights())
    live = weights()
    live["w"][-1, -1] = 1
    before = nestbuf.dumps(live)
    for base, reason in [
        (live, "at w: this is not the delta's base: bytes 1048576 to"),
        (weights(1), "already have the delta's changes"),
        (weights() | {"w": np.ones((2, 1000), "f4")}, r"at w: .*\[2,1000\] here, .*\[300,1000\]"),
        ({}, "it has no tensor here"),
        (None, "this file is a delta"),
    ]:
        with pytest.raises(nestbuf.UsageError, match=reason):
            nestbuf.restore(
                "delta.nestbuf", live, in_place=True, base=base, verify_first=verify_first
            )
        with pytest.raises(nestbuf.UsageError, match=reason):
            nestbuf.load("delta.nestbuf", base=base, verify=False)
        assert nestbuf.dumps(live) == before


def shared(kind, step):
    flat = torch.from_numpy(weights(step, rows=270)["w"])
    w = flat.view(500, 540)
    return {
        "apart": lambda: {"a": w.T, "b": w + 1},
        "tied": lambda: {"a": w, "b": w},
        "transposed": lambda: {"a": w, "b": w.T},
        "overlapping": lambda: {"a": flat[:100], "b": flat},
        "conjugate": lambda: {"a": (z := w.view(torch.complex64).conj()), "b": z},
        "swapped": lambda: {"a": w, "b": w + 1},
    }[kind]()


@pytest.mark.parametrize(
    ("kind", "on_host"),
    [
        (kind, True)
        for kind in ("apart", "tied", "transposed", "overlapping", "conjugate", "swapped")
    ]
    + [(kind, False) for kind in ("apart", "tied", "swapped")],
)
def test_a_delta_patches_its_base_in_place(kind, on_host, monkeypatch):
    monkeypatch.setattr(FRAMEWORKS["torch"], "is_host", lambda device: on_host)
    renames = {"a": "b", "b": "a"} if kind == "swapped" else {}
    new = shared(kind, 1)
    for saved in (new, {key: tensor.clone() for key, tensor in new.items()}):
        live = shared(kind, 0)
        tensors = dict(live)
        delta = io.BytesIO(nestbuf.dumps(saved, base=live))
        nestbuf.restore(delta, live, in_place=True, base=live, renames=renames)
        for key, tensor in tensors.items():
            assert live[key] is tensor and torch.equal(tensor, new[renames.get(key, key)])


def test_a_tie_of_the_delta_alone_takes_the_base_from_either_name():
    old, new = weights()["w"], weights(1)["w"]
    delta = nestbuf.dumps({"head": new, "w": new}, base={"w": old})
    assert len(delta) < 12_000
    live = {"head": old.copy(), "w": old}
    nestbuf.restore(io.BytesIO(delta), live, in_place=True, base=live)
    assert_identical(live, {"head": new, "w": new})


def test_a_delta_patches_a_model_and_its_optimizer():
    def trained(steps):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(200, 200), torch.nn.BatchNorm1d(200))
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(steps):
            model(torch.randn(4, 200)).square().sum().backward()
            optimizer.step()
        return {"model": model, "optimizer": optimizer}

    live, new = trained(1), trained(2)
    nestbuf.save("delta.nestbuf", new, base=live)
    nestbuf.restore("delta.nestbuf", live, in_place=True, base=live)
    with pytest.raises(nestbuf.UsageError, match="already have the delta's changes"):
        nestbuf.restore("delta.nestbuf", live, in_place=True, base=live)
    for key in new:
        assert_identical(live[key].state_dict(), new[key].state_dict())


def test_a_delta_patches_a_model_that_was_made_for_inference():
    new = torch.nn.Linear(20, 20)
    with torch.inference_mode():
        live = torch.nn.Linear(20, 20)
    nestbuf.restore(io.BytesIO(nestbuf.dumps(new, base=live)), live, in_place=True, base=live)
    assert torch.equal(live.weight, new.weight) and live.weight.is_inference()


def test_patching_takes_little_memory_and_a_bomb_is_refused():
    run_python("""
        import re, resource, numpy as np, nestbuf
        def status(name):
            return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        live = {"w": np.ones(96 << 20, "u1")}
        new = {"w": np.broadcast_to(np.uint8(2), 96 << 20)}
        nestbuf.save("delta.nestbuf", new, base=live, durable=False, threads=1)
        before = status("VmRSS")
        reader = nestbuf.open("delta.nestbuf", base=live, threads=64)
        nestbuf.restore(reader, live, in_place=True)
        assert status("VmHWM") - before < 64 << 20 and live["w"].min() == 2

        bomb = nestbuf.dumps(live, compress=True)
        resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + (16 << 20),) * 2)
        try:
            nestbuf.loads(bomb, limits=nestbuf.Limits(max_expansion=1 << 20))
        except nestbuf.LimitError as error:
            assert "max_expansion" in str(error)
        else:
            raise AssertionError("it was loaded")
    """)


def test_the_command_makes_and_applies_deltas(command):
    save_file(weights(), "0.safetensors")
    np.savez("1.npz", **weights(1))
    nestbuf.save("2.nestbuf", weights(2))
    command("convert 0.safetensors 0.nestbuf --compress")
    assert "nestbuf, compressed" in command("ls 0.nestbuf")
    assert command("diff 0.safetensors 0.nestbuf") == ""
    assert command("delta 0.safetensors 1.npz a.nestbuf") == ""
    assert command("delta a.nestbuf 2.nestbuf b.nestbuf --base 0.nestbuf") == ""
    command("convert b.nestbuf 2.safetensors --base 0.nestbuf --base a.nestbuf")
    assert nestbuf.structural_equal(load_file("2.safetensors"), weights(2))
    assert "nestbuf, delta" in command("ls b.nestbuf") and "OK" in command("verify b.nestbuf")
    assert "not the delta's base" in command("verify b.nestbuf --base 0.nestbuf", 2)
    assert "is a delta" in command("convert b.nestbuf c.nestbuf", 2)
    assert "holds the delta's base" in command("delta 0.nestbuf 2.nestbuf 0.nestbuf", 2)
    assert "only a .nestbuf file" in command("convert 0.nestbuf c.safetensors --compress", 2)
    assert "was not used" in command("convert 2.nestbuf c.nestbuf --base 0.nestbuf")
    nestbuf.save("zeros.nestbuf", [np.zeros(1 << 20, "u1")], compress=True)
    assert "stored whole" in command("delta zeros.nestbuf 2.nestbuf c.nestbuf")
    assert "--max-expansion" in command("ls zeros.nestbuf --max-expansion 1kB", 2)
    with open("b.nestbuf", "r+b") as file:
        file.seek(64)
        file.write(b"\xff\xff")
    assert "at ids: the tensor is damaged" in command("verify b.nestbuf", 1)
    nestbuf.convert("1.npz", "1.nestbuf", compress=True)
    assert "nestbuf, compressed" in command("ls 1.nestbuf")
    nestbuf.convert("a.nestbuf", "1.safetensors", base=weights())
    assert command("diff 1.nestbuf 1.safetensors") == ""
    with pytest.warns(UserWarning, match="was not used"):
        nestbuf.convert("1.npz", "1.nestbuf", base="0.nestbuf")
