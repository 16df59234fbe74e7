"""Frozen messages still open, and docs/message-format.md describes what the library writes."""

import io
import struct
from pathlib import Path

import message_reference
import numpy as np
import pytest
from message_samples import RECORDS, SIGNATURE, Step, state

import nestbuf

FROZEN = Path(__file__).parent / "release-0.2/messages"
SCHEMA, MESSAGE, LOG = ((FROZEN / name).read_bytes() for name in ("schema", "message", "log"))


def leaves_of(size):
    """What the second reader should find of `state(size)`."""
    return {
        ("step", "reward"): ([], struct.pack("<d", size / 2)),
        ("step", "done"): ([], bytes([size % 2])),
        ("text",): (None, b"\xc3\xa9" * size),
        ("rows",): ([size, 3], struct.pack(f"<{3 * size}h", *range(3 * size))),
        ("any",): ([size, 2], b"\7" * 2 * size),
        ("rest", 1): (None, b"\xff"),
        ("rest", 2): (None, (-(2**70)).to_bytes(9, "little", signed=True)),
        ("rest", 3): ([], struct.pack("<2d", 0, 1)),
        ("rest", 4): ([], struct.pack("<f", size)),
        ("rest", 5): ([2], struct.pack("<2q", 0, size)),
        ("window", 0): ([], struct.pack("<q", size)),
    }


def test_the_frozen_samples_open():
    schema = nestbuf.Schema.from_bytes(SCHEMA, types=[Step])
    assert nestbuf.structural_equal(schema.decode(MESSAGE), state(3), check_types=True)
    log = nestbuf.Log(FROZEN / "log", types=[Step])
    assert nestbuf.structural_equal(list(log), RECORDS, check_types=True)


def test_a_message_keeps_its_bytes():
    assert nestbuf.Schema(SIGNATURE).encode(state(3)) == MESSAGE


def test_the_second_reader_reads_a_message():
    schema = message_reference.Schema(SCHEMA)
    assert schema.digest[::-1].hex() == nestbuf.Schema(SIGNATURE).digest
    assert schema.read(MESSAGE) == leaves_of(3)


@pytest.mark.parametrize("is_frozen", [True, False])
def test_the_second_reader_reads_joined_streams(is_frozen):
    sender = nestbuf.Sender(file := io.BytesIO())
    for record in RECORDS:
        sender.send(record)
    other = {(0,): ([100], np.arange(100.0).tobytes())}
    expected = [leaves_of(1), other, leaves_of(1), leaves_of(3), leaves_of(0)]
    stream = LOG if is_frozen else file.getvalue()
    assert list(message_reference.read_stream(stream * 2)) == expected * 2


def test_the_page_has_a_true_example():
    example = {"done": True, "pos": np.float32([1, 2, 3]), "step": 7}
    assert nestbuf.Schema(example).encode(example)[24:] == struct.pack("<q3f?3x", 7, 1, 2, 3, True)
