"""The states in release-0.2/messages. Run with a folder, this writes such samples into it."""

import collections
import enum
import io
import lzma
import sys
from pathlib import Path

import numpy as np

import nestbuf

Step = collections.namedtuple("Step", "reward done")

SIGNATURE = {
    "step": Step(0.0, False),
    "text": "",
    "rows": nestbuf.TensorSpec("int16", (None, 3)),
    "any": nestbuf.TensorSpec("uint8"),
    "rest": [None, b"", 2**64, 0j, np.float32(0), np.zeros(2, "M8[s]"), ()],
    "window": collections.deque([0], 4),
}


def state(size):
    return {
        "step": Step(size / 2, size % 2 == 1),
        "text": "\xe9" * size,
        "rows": np.arange(3 * size, dtype="i2").reshape(size, 3),
        "any": np.full((size, 2), 7, "u1"),
        "rest": [None, b"\xff", -(2**70), 1j, np.float32(size), np.array([0, size], "M8[s]"), ()],
        "window": collections.deque([size], 4),
    }


RECORDS = [state(1), [np.arange(100.0)], state(1), state(3), state(0)]

Move = enum.IntEnum("Move", {"LEFT": 0, "RIGHT": -1})
Act = enum.Enum("Act", {"GELU": "ge;lu", "RELU": "relu"}, type=str)
Access = enum.IntFlag("Access", "READ WRITE")
Color = enum.Enum("Color", "RED GREEN")
ENUMS = Move, Act, Access, Color
# The schema is made from other members than the message, whose values only its tables can give.
FIRST_MEMBERS = [Move.LEFT, Act.RELU, Access.READ, Color.RED]
MEMBERS = [Move.RIGHT, Act.GELU, Access.READ | Access.WRITE, Color.GREEN]

# More schemas than a receiver holds by default, so that the sender restarts.
RESTARTED = [{key: key} for key in range(1026)]


def stream_of(states):
    with nestbuf.Sender(file := io.BytesIO()) as sender:
        for each in states:
            sender.send(each)
    return file.getvalue()


if __name__ == "__main__":
    folder, schema = Path(sys.argv[1]), nestbuf.Schema(FIRST_MEMBERS)
    (folder / "enum-schema").write_bytes(schema.to_bytes())
    (folder / "enum-message").write_bytes(schema.encode(MEMBERS))
    (folder / "stream").write_bytes(stream_of(RECORDS))
    (folder / "restarted-stream.xz").write_bytes(lzma.compress(stream_of(RESTARTED)))
    schema = nestbuf.Schema(SIGNATURE)
    (folder / "schema").write_bytes(schema.to_bytes())
    (folder / "message").write_bytes(schema.encode(state(3)))
    with nestbuf.Log(folder / "log", "a") as log:
        for record in RECORDS:
            log.append(record)
