"""Converting the files of NumPy and PyTorch."""

import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from checkpoint_support import assert_identical, flip, run_python

import nestbuf

ARRAYS = {"b": np.arange(6.0).reshape(2, 3).T, "a/x": np.array(["é"]), "n": np.array(3, ">i2")}


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "nestbuf", *arguments], capture_output=True, text=True
    )


def test_ls_reads_a_numpy_file_and_says_what_it_is(tmp_path):
    np.savez(tmp_path / "a.npz", **ARRAYS)
    assert "a.npz: NumPy or PyTorch" in command("ls", tmp_path / "a.npz").stdout


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.nestbuf"


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_an_npz_file_keeps_its_names_order_and_dtypes(tmp_path, out, write):
    write(tmp_path / "a.npz", **ARRAYS)
    nestbuf.convert(tmp_path / "a.npz", out)
    assert_identical(nestbuf.load(out), ARRAYS)


def test_an_npy_file_is_one_tensor(tmp_path, out):
    np.save(tmp_path / "a.npy", ARRAYS["b"])
    nestbuf.convert(tmp_path / "a.npy", out)
    assert_identical(nestbuf.load(out), ARRAYS["b"])


@pytest.mark.parametrize("as_zip", [True, False])
def test_a_pytorch_file_keeps_its_types_and_ties(tmp_path, out, as_zip):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)).bfloat16()
    model[1].weight = model[0].weight
    state = {"model": model.state_dict(), "steps": {30: 1}, "dtype": torch.half}
    torch.save(state, tmp_path / "a.bin", _use_new_zipfile_serialization=as_zip)
    nestbuf.convert(tmp_path / "a.bin", out)
    assert out.read_bytes() == nestbuf.dumps(state)


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pickles_code_is_not_run(tmp_path, out):
    leaf = MakesAFolder(tmp_path / "made")
    torch.save({"x": leaf}, tmp_path / "a.pt")
    np.savez(tmp_path / "a.npz", x=np.array([leaf]))
    with pytest.raises(nestbuf.UnsupportedError, match=r"a\.pt: .*weights_only.*mkdir.*trust"):
        nestbuf.convert(tmp_path / "a.pt", out)
    with pytest.raises(nestbuf.UnsupportedError, match=r"a\.npz: cannot read the array 'x'"):
        nestbuf.convert(tmp_path / "a.npz", out)
    assert not (tmp_path / "made").exists() and not out.exists()


@pytest.mark.parametrize("name", ["a.pt", "a.npz"])
def test_damage_in_the_source_is_found(tmp_path, out, name):
    path, weight = tmp_path / name, torch.full((50,), 1.2345)
    torch.save(weight, path) if name == "a.pt" else np.savez(path, w=weight.numpy())
    flip(path, weight.numpy().tobytes())
    with pytest.raises(nestbuf.CorruptError, match=r"checksum|CRC"):
        nestbuf.convert(path, out)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(nestbuf.CorruptError, match=name):
        nestbuf.convert(path, out)


def test_another_zip_archive_is_the_wrong_format(tmp_path, out):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    with pytest.raises(nestbuf.WrongFormatError, match="not NumPy's or PyTorch's"):
        nestbuf.convert(tmp_path / "a.zip", out)


def test_what_the_target_does_not_keep_is_a_warning(tmp_path, out):
    nestbuf.save(out, {"a": {"w": np.ones(2)}, "step": 1})
    with pytest.raises(nestbuf.UnsupportedError, match="step"):
        nestbuf.convert(out, tmp_path / "a.safetensors")
    with pytest.warns(UserWarning):
        nestbuf.convert(out, tmp_path / "a.safetensors", lossy=True)
    nestbuf.convert(tmp_path / "a.safetensors", out)
    assert_identical(nestbuf.load(out), {"a.w": np.ones(2)})


def test_the_command_converts_a_part_of_a_pytorch_file(tmp_path, out):
    torch.save({"model": {"w": torch.ones(2)}, "step": 1}, tmp_path / "a.pt")
    result = command("convert", "--subtree", "model", tmp_path / "a.pt", out)
    assert (result.returncode, result.stderr) == (0, "")
    assert_identical(nestbuf.load(out), {"w": torch.ones(2)})


def test_the_command_tells_a_damaged_npz_file_by_its_status(tmp_path, out):
    np.savez(tmp_path / "a.npz", **ARRAYS)
    assert command("convert", tmp_path / "a.npz", out).returncode == 0
    flip(tmp_path / "a.npz", np.float64(5).tobytes())
    result = command("convert", tmp_path / "a.npz", out)
    assert result.returncode == 1 and result.stderr.startswith(f"nestbuf: {tmp_path}/a.npz: ")
    assert_identical(nestbuf.load(out), ARRAYS)


def test_a_pytorch_file_without_pytorch_says_what_to_install(tmp_path, out):
    torch.save(1, tmp_path / "a.pt")
    code = """
        import nestbuf
        try:
            nestbuf.convert(*sys.argv[1:])
        except nestbuf.UnsupportedError as error:
            print(error)
    """
    assert "needs torch" in run_python(code, tmp_path / "a.pt", out, blocked=["torch"])
