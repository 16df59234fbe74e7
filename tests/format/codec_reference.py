"""A second decoder of stored chunks, written from docs/format.md alone. It trusts its input."""

import numpy as np
import zstandard

RAW, PLANES, FLOAT_PLANES, UNCHANGED, DIFFERENCE, SPARSE_DIFFERENCE = range(6)


def read_block(data, count):
    """The `count` words of the block that starts `data`, and the bytes that follow it."""
    width, framed, rest = data[0], data[1], data[2:]
    planes = np.empty((count, width), np.uint8)
    for p in sorted(range(width), key=lambda p: framed >> p & 1):
        if framed >> p & 1:
            frame = zstandard.ZstdDecompressor().decompressobj()
            plane, rest = frame.decompress(rest), frame.unused_data
        else:
            plane, rest = rest[:count], rest[count:]
        assert len(plane) == count
        planes[:, p] = np.frombuffer(plane, np.uint8)
    return planes.view(f"<u{width}").ravel(), rest


def unfold(words):
    return np.where(words % 2, ~(words // 2), words // 2)


def decode(codec, stored, size, base=None):
    """The `size` raw bytes of a chunk. `base` is the raw chunk of the base, if any."""
    if codec in (RAW, UNCHANGED):
        assert len(stored) == (size if codec == RAW else 0)
        return bytes(stored if codec == RAW else base)
    if codec == SPARSE_DIFFERENCE:
        gaps, rest = read_block(stored[4:], int.from_bytes(stored[:4], "little"))
        is_change = gaps != 255
        places = np.cumsum(gaps.astype(np.int64) + is_change)[is_change] - 1
        changes, rest = read_block(rest, len(places))
        words = np.frombuffer(base, changes.dtype).copy()
        words[places] += unfold(changes)
    else:
        assert codec in (PLANES, FLOAT_PLANES, DIFFERENCE)
        words, rest = read_block(stored, size // stored[0])
        if codec == FLOAT_PLANES:
            words = words >> 1 | words << (8 * words.itemsize - 1)
        elif codec == DIFFERENCE:
            words = np.frombuffer(base, words.dtype) + unfold(words)
    assert not rest
    assert words.nbytes == size
    return words.tobytes()
