"""Sound files of NumPy and PyTorch, in the shapes that users have them, are read or named."""

import argparse
import io
import json
import os
import pickle
import resource
import subprocess
import sys
import traceback
import zipfile

import ml_dtypes
import numpy as np
import pytest
import torch
from checkpoint_support import assert_identical, run_python

import nestbuf
from nestbuf import _core
from nestbuf._checkpoint import foreign_files


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.nestbuf"


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


def command(capfd, *arguments):
    status = _core.run_command([b"nestbuf", *map(os.fsencode, arguments)])
    return status, capfd.readouterr().err


def refusal(source, out, cls=nestbuf.UnsupportedError):
    """All that a user would see of the error, its causes too."""
    with pytest.raises(cls) as caught:
        nestbuf.convert(source, out)
    assert caught.value.file == str(source) and not out.exists()
    caught.value.__traceback__ = None
    return "".join(traceback.format_exception(caught.value))


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def torch_save(file, state, legacy=False):
    torch.save(state, file, _use_new_zipfile_serialization=not legacy)


def dense_state():
    base = torch.arange(600_000, dtype=torch.float32).reshape(1000, 600)
    return {
        "base": base,
        "tied": base,
        "views": [base.T, base[3:9], base[5, 7], base[::7, 1::2], base[0].expand(3, 600), base[:0]],
        "parameter": torch.nn.Parameter(torch.arange(5.0).bfloat16()),
        "flags": torch.tensor([True, False]),
        "small": torch.arange(4.0).to(torch.float8_e4m3fn),
        "size": torch.Size([1, 2]),
        "step": 7,
    }


def repack(path, pick_method, edit=lambda name, data: data, extra=(), zip64=False):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    folder = next(iter(members)).partition("/")[0]
    members |= {f"{folder}/{name}": b"" if name.endswith("/") else b"x" for name in extra}
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = b"packed again"
        for number, (name, data) in enumerate(reversed(members.items())):
            entry = zipfile.ZipInfo(name)
            entry.compress_type = pick_method(number)
            with archive.open(entry, "w", force_zip64=zip64) as member:
                member.write(edit(name, data))


REPACKINGS = {
    "as saved": lambda path: None,
    "deflated": lambda path: repack(path, lambda n: zipfile.ZIP_DEFLATED),
    "mixed": lambda path: repack(path, lambda n: n % 2 * zipfile.ZIP_DEFLATED),
    "unaligned": lambda path: repack(path, lambda n: zipfile.ZIP_STORED),
    "zip64": lambda path: repack(path, lambda n: zipfile.ZIP_STORED, zip64=True),
    "extras": lambda path: repack(path, lambda n: 0, extra=["data/", "notes.txt", "a.npy"]),
}


@pytest.mark.parametrize("how", REPACKINGS)
@pytest.mark.parametrize("needs_elements", [False, True])
def test_a_repacked_pytorch_file_gives_what_torch_loads(source, out, how, needs_elements):
    state = dense_state()
    if needs_elements:
        state |= {"sparse": torch.eye(3).to_sparse(), "conj": torch.tensor([1j]).conj()}
    torch.save(state, source)
    REPACKINGS[how](source)
    nestbuf.convert(source, out)
    assert out.read_bytes() == nestbuf.dumps(torch.load(source)) == nestbuf.dumps(state)


@pytest.mark.parametrize(
    "leaf",
    [
        torch.tensor([1 + 2j]).conj(),
        torch.tensor([1 + 2j]).conj().imag,
        torch.empty(2, device="meta"),
        torch.eye(2).to_sparse(),
        torch.arange(4, dtype=torch.uint8).view(torch.float4_e2m1fn_x2),
        torch.empty(0, 3),
    ],
    ids=["conjugate", "negated", "meta", "sparse", "packed", "empty"],
)
def test_an_unusual_tensor_is_kept(source, out, leaf):
    torch.save([leaf, torch.ones(2)], source)
    nestbuf.convert(source, out)
    assert out.read_bytes() == nestbuf.dumps(torch.load(source))


def test_a_big_endian_pytorch_file(source, out):
    def swap(name, data):
        if "/data/" in name:
            return np.frombuffer(data, "f4").byteswap().tobytes()
        return b"big" if name.endswith("/byteorder") else data

    torch.save({"w": torch.arange(5.0)}, source)
    repack(source, lambda n: zipfile.ZIP_DEFLATED, swap)
    nestbuf.convert(source, out)
    assert_identical(nestbuf.load(out), {"w": torch.arange(5.0)})


def test_a_pytorch_file_without_checksums(source, out):
    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        torch.save(dense_state(), source)
    nestbuf.convert(source, out)
    assert out.read_bytes() == nestbuf.dumps(dense_state())


def need_lazy_torch():
    state = torch.load(io.BytesIO(saved(lambda f, x: torch.save(x, f), torch.ones(1))), "meta")
    if getattr(state.untyped_storage(), "_checkpoint_offset", None) is None:
        pytest.skip("this PyTorch cannot open a file without reading its tensors")


def test_a_storage_that_is_too_short_is_damage(source, out):
    need_lazy_torch()
    torch.save({"w": torch.arange(5.0)}, source)
    repack(source, lambda n: 0, lambda name, data: data[:8] if "/data/" in name else data)
    assert "needs 20 bytes" in refusal(source, out, nestbuf.CorruptError)


def write_shards(folder, weight_map):
    torch_save(folder / "1.bin", {"a": torch.ones(2), "b": torch.zeros(1), "x": torch.ones(1)})
    torch_save(folder / "2.bin", {"b": torch.arange(3)}, legacy=True)
    index = folder / "pytorch_model.bin.index.json"
    listing = {"metadata": {"total_size": 1, "by": "me"}, "weight_map": weight_map}
    index.write_text(json.dumps(listing), "utf-8-sig")
    return index


def test_an_index_of_pytorch_shards_is_followed(tmp_path, out, capfd):
    index = write_shards(tmp_path, {"b": "2.bin", "a": "1.bin"})
    nestbuf.convert(index, out)
    assert_identical(nestbuf.load(out), {"b": torch.arange(3), "a": torch.ones(2)})
    assert nestbuf.open(out).metadata == {"by": "me"}
    assert command(capfd, "diff", index, out) == (0, "")
    torch.save({"a": torch.zeros(2)}, tmp_path / "1.bin")
    assert command(capfd, "diff", index, out) == (1, "")


@pytest.mark.parametrize("name", ["../1.bin", "x/../../1.bin", "{folder}/1.bin", "1\0.bin"])
def test_a_shard_must_be_in_the_folder(tmp_path, out, name):
    index = write_shards(tmp_path, {"a": name.format(folder=tmp_path)})
    assert "within the index's folder" in refusal(index, out, nestbuf.UsageError)


def test_a_shard_at_fault_is_named(tmp_path, out, capfd):
    index = write_shards(tmp_path, {"a": "2.bin"})
    assert "lists 'a' in '2.bin'" in refusal(index, out, nestbuf.CorruptError)
    (tmp_path / "2.bin").write_text("version https://git-lfs.github.com/spec/v1")
    assert "the shard '2.bin': it is a Git LFS pointer" in refusal(index, out)
    (tmp_path / "2.bin").unlink()
    with pytest.raises(FileNotFoundError) as caught:
        nestbuf.convert(index, out)
    assert caught.value.filename == str(tmp_path / "2.bin")
    status, message = command(capfd, "ls", index)
    assert status == 2 and "2.bin" in message and message.count("\n") == 1


SAVES = {
    "npy": lambda: saved(np.save, np.arange(3)),
    "npz": lambda: saved(np.savez, a=np.arange(3)),
    "empty npz": lambda: saved(np.savez),
    "torch": lambda: saved(torch_save, torch.ones(2)),
    "legacy torch": lambda: saved(torch_save, torch.ones(2), legacy=True),
}


@pytest.mark.parametrize("kind", SAVES)
@pytest.mark.parametrize("rest", [None, b"\n", bytes(100_000)], ids=["twice", "short", "long"])
def test_trailing_data_is_refused(source, out, kind, rest):
    first = SAVES[kind]()
    source.write_bytes(first + (rest or first))
    message = refusal(source, out)
    assert f"{len(rest or first)} more bytes follow" in message
    assert f"offset {len(first)}," in message


@pytest.mark.parametrize("kind", ["npy", "npz", "torch", "legacy torch"])
def test_a_file_that_is_cut_off_is_corrupt(source, out, kind):
    whole = SAVES[kind]()
    for size in range(8, len(whole), 7):
        source.write_bytes(whole[:size])
        refusal(source, out, nestbuf.CorruptError)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("extra", [{}, {"folder/": ""}, {"meta.json": "{}"}, {"data.pkl": "x"}])
@pytest.mark.parametrize("is_empty", [False, True])
def test_an_npz_file_is_read_as_numpy_reads_it(tmp_path, out, write, extra, is_empty):
    large = np.arange(300_000.0).reshape(30, 100, 100)
    arrays = {"c": large, "f": large.T, "none": np.ones((0, 2)), "day": np.array([1], "M8[D]")}
    write(tmp_path / "a.npz", **({} if is_empty else arrays))
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive:
        for name, text in extra.items():
            archive.writestr(name, text)
    nestbuf.convert(tmp_path / "a.npz", out)
    with np.load(tmp_path / "a.npz") as wanted:
        assert_identical(nestbuf.load(out), dict(wanted))


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["w.npy", "w"])
def test_a_repeated_member_is_named(source, out, name):
    source.write_bytes(saved(np.savez, w=np.ones(1)))
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr(name, saved(np.save, np.zeros(1)))
    assert "'w.npy'" in refusal(source, out)


def test_a_damaged_name_does_not_rename_an_array(source, out):
    before, _, after = saved(np.savez, w=np.ones(1)).rpartition(b"w.npy")
    source.write_bytes(before + b"v.npy" + after)
    assert "differ" in refusal(source, out, nestbuf.CorruptError)


def test_what_a_subtree_leaves_out_is_not_refused(source, out, capfd):
    source.write_bytes(saved(np.savez, w=np.ones(2), objects=np.array([{}])))
    assert "'objects'" in refusal(source, out)
    nestbuf.convert(source, out, subtree="w")
    assert_identical(nestbuf.load(out), np.ones(2))
    assert command(capfd, "convert", "--subtree", "w", source, out) == (0, "")
    with pytest.raises(nestbuf.NotFoundError):
        nestbuf.convert(source, out, subtree="v")
    torch.save({"a": [torch.ones(2), torch.empty(1, dtype=torch.bits8)]}, source)
    nestbuf.convert(source, out, subtree="a/0")
    assert_identical(nestbuf.load(out), torch.ones(2))


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("write", [np.save, np.savez])
def test_a_dtype_that_numpy_did_not_store(source, out, write, dtype):
    source.write_bytes(saved(write, np.ones(2, getattr(ml_dtypes, dtype))))
    assert "NumPy did not store the dtype" in refusal(source, out)


def script():
    return saved(lambda file: torch.jit.save(torch.jit.trace(torch.nn.ReLU(), torch.ones(1)), file))


UNSUPPORTED = {
    "TorchScript": script,
    "pickled Python objects": lambda: saved(np.save, np.array([{}])),
    "did not store the dtype": lambda: saved(np.save, np.zeros(2, "i4,V2")),
    "torch.save did not write it": lambda: pickle.dumps({"a": 1}, 2),
    "could run code": lambda: pickle.dumps({"a": 1}, 0),
    "no other pickle": lambda: pickle.dumps({"a": 1}),
    "argparse.Namespace": lambda: saved(torch_save, argparse.Namespace()),
    "Namespace": lambda: saved(torch_save, argparse.Namespace(), legacy=True),
    "Linear": lambda: saved(torch_save, torch.nn.Linear(1, 1)),
    "loader refuses": lambda: saved(lambda file: torch.save({}, file, pickle_protocol=4)),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Detected pickle protocol")
@pytest.mark.parametrize("cause", UNSUPPORTED)
def test_a_sound_file_that_cannot_be_read_is_unsupported(source, out, capfd, cause):
    source.write_bytes(UNSUPPORTED[cause]())
    message = refusal(source, out)
    assert cause in message
    status, printed = command(capfd, "convert", source, out)
    assert status == 2
    with pytest.raises(nestbuf.WrongFormatError) as caught:
        nestbuf.load(source)
    for word in "corrupt", "damaged", "False", "safe_globals":
        assert word not in (message + printed + caught.value.reason).replace(str(source), "")


@pytest.mark.parametrize("change", ["truncated", "overwritten"])
@pytest.mark.parametrize("kind", ["npy", "npz", "torch"])
def test_a_source_that_changes_meanwhile_is_an_error(source, out, capfd, monkeypatch, kind, change):
    if kind == "torch":
        need_lazy_torch()
    array = np.ones(1 << 19)
    save = {"npy": np.save, "npz": np.savez, "torch": lambda f, x: torch.save(torch.tensor(x), f)}
    read = foreign_files.read

    def read_then_change(*arguments):
        source.write_bytes(saved(save[kind], array))
        os.utime(source, (1, 1))
        contents = read(*arguments)
        source.write_bytes(saved(save[kind], 2 * array)[: 5000 if change == "truncated" else None])
        return contents

    source.write_bytes(saved(save[kind], array))
    monkeypatch.setattr(foreign_files, "read", read_then_change)
    reason = "the file was truncated or overwritten while it was being read"
    assert reason in refusal(source, out, nestbuf.CorruptError)
    status, message = command(capfd, "convert", source, out)
    assert status == 1 and reason in message and message.count("\n") == 1
    assert os.listdir(source.parent) == ["source"]


def test_memory_does_not_grow_with_the_file(tmp_path, out):
    need_lazy_torch()
    torch.save([torch.ones(1 << 24) for _ in range(2)], tmp_path / "a.pt")
    np.save(tmp_path / "a.npy", np.ones(1 << 24))
    torch.save(torch.ones(1), tmp_path / "small.pt")
    code = """
        import nestbuf, os, pathlib
        def peak():
            return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:2])
        out, small, *large = sys.argv[1:]
        nestbuf.convert(small, out)
        before = peak()
        for file in large:
            nestbuf.convert(file, out)
        print(peak() - before)
    """
    files = (tmp_path / name for name in ("small.pt", "a.pt", "a.npy"))
    assert int(run_python(code, out, *files)) < 48 * 1024


def test_the_command_past_the_limit_on_file_size(source, out):
    source.write_bytes(saved(np.save, np.ones(1 << 17)))
    result = subprocess.run(
        [sys.executable, "-m", "nestbuf", "convert", source, out],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2 and "File too large" in result.stderr
    assert os.listdir(source.parent) == ["source"]
