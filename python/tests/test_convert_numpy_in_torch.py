"""NumPy's values inside a file of `torch.save` are read, and NumPy's constructors never run."""

import os

import numpy as np
import pytest
import torch

import nestbuf


def converted(folder, state, **options):
    torch.save(state, folder / "a.pt", **options)
    nestbuf.convert(folder / "a.pt", folder / "a.nestbuf")
    return nestbuf.load(folder / "a.nestbuf")


@pytest.mark.parametrize("is_zip", [True, False])
def test_numbers_come_back(tmp_path, is_zip):
    allowed = set(torch.serialization.get_safe_globals())
    state = {
        "random": np.random.RandomState(0).get_state(),
        "others": [np.float64(0.1), np.bool_(True), np.zeros((0, 2)), np.dtype("f2")],
        "columns": np.arange(6).reshape(2, 3).T,
        "tensor": torch.arange(3),
    }
    loaded = converted(tmp_path, state, _use_new_zipfile_serialization=is_zip)
    assert nestbuf.structural_equal(loaded, state, check_types=True)
    assert converted(tmp_path, np.arange(3, dtype=">i4")).tolist() == [0, 1, 2]
    assert set(torch.serialization.get_safe_globals()) == allowed


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_objects_and_code_are_refused(tmp_path):
    mark = tmp_path / "ran"
    pointers = Calls(np.ndarray, ((1,), "O", bytes(8)))
    for state in (np.array([None]), pointers, [np.ones(1), Calls(os.mkdir, (str(mark),))]):
        with pytest.raises(nestbuf.UnsupportedError):
            converted(tmp_path, state)
    assert not mark.exists()
