"""Frozen messages still open, and docs/message-format.md describes what the library writes."""

import io
import lzma
import struct
from pathlib import Path

import message_reference
import numpy as np
import pytest
from message_samples import ENUMS, MEMBERS, RECORDS, RESTARTED, SIGNATURE, Step, state, stream_of

import nestbuf

FROZEN = Path(__file__).parent / "release-0.2/messages"
SCHEMA, MESSAGE, LOG = ((FROZEN / name).read_bytes() for name in ("schema", "message", "log"))
STREAM = (FROZEN / "stream").read_bytes()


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


def test_the_frozen_stream_ends_and_the_log_does_not():
    for found in (
        nestbuf.Receiver(io.BytesIO(STREAM), types=[Step]),
        nestbuf.Log(FROZEN / "stream", types=[Step]),
    ):
        assert nestbuf.structural_equal(list(found), RECORDS, check_types=True)
    with pytest.raises(nestbuf.CorruptError, match="after 5 messages"):
        list(nestbuf.Receiver(io.BytesIO(LOG)))


def test_the_frozen_restart_is_read_by_both_readers():
    stream = lzma.decompress((FROZEN / "restarted-stream.xz").read_bytes())
    assert list(nestbuf.Receiver(io.BytesIO(stream))) == RESTARTED
    expected = [{(key,): ([], struct.pack("<q", key))} for (key,) in RESTARTED]
    assert list(message_reference.read_stream(stream)) == expected


def test_frozen_members_come_back_with_and_without_their_classes():
    schema, message = ((FROZEN / f"enum-{name}").read_bytes() for name in ("schema", "message"))
    known = nestbuf.Schema.from_bytes(schema, types=ENUMS)
    assert all(a is b for a, b in zip(known.decode(message), MEMBERS, strict=True))
    assert nestbuf.Schema.from_bytes(schema).decode(message) == [-1, "ge;lu", 3, "Color.GREEN"]
    assert nestbuf.Schema(MEMBERS).encode(MEMBERS) == message
    assert message_reference.Schema(schema).read(message)[0,] == (None, b"Move.RIGHT")


def test_a_message_keeps_its_bytes():
    assert nestbuf.Schema(SIGNATURE).encode(state(3)) == MESSAGE


def test_the_second_reader_reads_a_message():
    schema = message_reference.Schema(SCHEMA)
    assert schema.digest[::-1].hex() == nestbuf.Schema(SIGNATURE).digest
    assert schema.read(MESSAGE) == leaves_of(3)


@pytest.mark.parametrize("is_frozen", [True, False])
def test_the_second_reader_reads_joined_streams(is_frozen):
    other = {(0,): ([100], np.arange(100.0).tobytes())}
    expected = [leaves_of(1), other, leaves_of(1), leaves_of(3), leaves_of(0)]
    stream = STREAM if is_frozen else stream_of(RECORDS)
    assert list(message_reference.read_stream(stream * 2)) == expected * 2
    assert list(message_reference.read_stream(LOG + stream + LOG, is_log=True)) == expected * 3


def test_the_page_has_a_true_example():
    example = {"done": True, "pos": np.float32([1, 2, 3]), "step": 7}
    assert nestbuf.Schema(example).encode(example)[24:] == struct.pack("<q3f?3x", 7, 1, 2, 3, True)
