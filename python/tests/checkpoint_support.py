"""What the checkpoint tests share."""

import dataclasses
import io
import os
import struct
import subprocess
import sys
import textwrap
from collections import deque
from collections.abc import Mapping

import numpy as np

import nestbuf


def round_trip(state, **options):
    return nestbuf.loads(nestbuf.dumps(state), **options)


def restore(saved, like, **options):
    return nestbuf.restore(io.BytesIO(nestbuf.dumps(saved)), like, **options)


def _array_parts(array):
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch is not None and isinstance(array, torch.Tensor):
        data = array.detach().resolve_conj().resolve_neg().contiguous().reshape(-1)
        bits = (
            data.as_strided(data.shape, (1,)).view(torch.uint8).numpy().tobytes()
            if data.numel()
            else b""
        )
        return array.dtype, array.shape, array.requires_grad, bits
    if jax is not None and isinstance(array, jax.Array):
        is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
        data = jax.random.key_data(array) if is_key else array
        return array.dtype, array.shape, data.weak_type, np.asarray(data).tobytes()
    if isinstance(array, np.ndarray | np.generic):
        return array.dtype, array.shape, array.tobytes()
    return None


def assert_identical(found, wanted, path=()):
    """The same types, key order and bits. It uses nothing of nestbuf's."""
    assert type(found) is type(wanted), path
    if (parts := _array_parts(wanted)) is not None:
        assert _array_parts(found) == parts, path
    elif isinstance(wanted, Mapping):
        assert_identical(list(found), list(wanted), (*path, "keys"))
        for key in wanted:
            assert_identical(found[key], wanted[key], (*path, key))
        assert getattr(found, "_metadata", None) == getattr(wanted, "_metadata", None), path
    elif isinstance(wanted, list | tuple | deque):
        assert len(found) == len(wanted), path
        assert getattr(found, "maxlen", None) == getattr(wanted, "maxlen", None), path
        for index, pair in enumerate(zip(found, wanted, strict=True)):
            assert_identical(*pair, (*path, index))
    elif dataclasses.is_dataclass(wanted) and not isinstance(wanted, type):
        for field in dataclasses.fields(wanted):
            pair = getattr(found, field.name), getattr(wanted, field.name)
            assert_identical(*pair, (*path, field.name))
    elif isinstance(wanted, float | complex):
        assert struct.pack("dd", found.real, found.imag) == struct.pack(
            "dd", wanted.real, wanted.imag
        ), path
    else:
        assert found == wanted, path
        assert getattr(found, "tzinfo", None) == getattr(wanted, "tzinfo", None), path


def flip(path, marker):
    """Changes one bit of the first place where the file has these bytes."""
    data = bytearray(path.read_bytes())
    data[data.index(marker)] ^= 1
    path.write_bytes(data)


class CountingFile(io.BytesIO):
    """Remembers the size of each read."""

    def __init__(self, data):
        super().__init__(data)
        self.reads = []

    def read(self, size=-1):
        data = super().read(size)
        self.reads.append(len(data))
        return data


def run_python(code, *arguments, blocked=()):
    """Runs code in a new process, where the `blocked` modules cannot be imported."""
    prelude = f"import sys\nsys.modules.update(dict.fromkeys({list(blocked)!r}))\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code), *map(os.fspath, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout
