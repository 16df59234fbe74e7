"""A second reader of messages and streams, written from docs/message-format.md alone."""

import math
import struct

import xxhash
from reference import COMPOSITE, DICT, DTYPE_BITS, LEAF, RECORD, SPEC, TENSOR, File, field, h
from reference import paths_digest as structure_digest

NULL_KEY = bytes(9)
NUMBER_DTYPES = {1: 0, 2: 4, 4: 12, 5: 14}
HOLDERS = b"number numpy.ndarray torch.Tensor torch.nn.Parameter jax.Array jax.ShapeDtypeStruct"
START = b"\x89NESTMSG"
END, RESTART = 1, 2
x = xxhash.xxh3_64_intdigest


def padded(size):
    return -(-size // 8) * 8


def static_digest(node, data):
    out = b"R\1\0\0" + structure_digest(node) + struct.pack("<Q", node.leaves)
    while data:
        kind, data = data[0], data[1:]
        for _ in range(3):
            end = 4 + int.from_bytes(data[:4], "little")
            scalar, data = data[4:end], data[end:]
        if kind in (3, 6, 7):
            scalar = struct.pack("<Q", len(scalar)) + (scalar if len(scalar) <= 256 else h(scalar))
        out += bytes([kind]) + scalar
    return h(out)


class Schema:
    """`fields` has (path, kind, dtype, dims) for each leaf, in message order."""

    def __init__(self, data):
        self.file = File(data)
        assert self.file.metadata[b"nestbuf.schema"] == b"1"
        self.fields = []
        self.digest = h(b"M\1" + self.visit(NULL_KEY, self.file.root, 0, ()))
        self.low, self.high = struct.unpack("<QQ", self.digest)

    def visit(self, key, node, first_leaf, path):
        if node.kind == LEAF:
            return field(key) + self.visit_leaf(first_leaf, path)
        out = field(key) + (b"S" + static_digest(*node.static) if node.static else b"")
        out += b"C" + struct.pack("<Q", len(node.children))
        for i in node.orders if node.kind == RECORD else range(len(node.children)):
            key = node.keys[i] if node.kind in (DICT, RECORD) else struct.pack("<Bq", 2, i)
            step = key[1:].decode() if key[0] == 4 else int.from_bytes(key[1:], "little")
            first = first_leaf + sum(child.leaves for child in node.children[:i])
            if node.kind == COMPOSITE:
                out += self.visit(NULL_KEY, node.children[i], first, path)
            else:
                out += self.visit(key, node.children[i], first, (*path, step))
        return out

    def visit_leaf(self, index, path):
        kind, leaf_type, data = self.file.leaves[index]
        name, attributes = (self.file.texts[text] for text in self.file.types[leaf_type])
        own = next((word for word in attributes.split()[1:] if word.startswith(b"set=")), b"")
        meaning = field(own if name in HOLDERS.split() else name)
        if kind != SPEC and kind not in NUMBER_DTYPES:
            self.fields.append((path, kind, None, None))
            return b"L" + bytes([kind]) + meaning
        shapes = self.file.shapes
        dtype, rank, dims = shapes[data % 2**32] if kind == SPEC else (NUMBER_DTYPES[kind], 0, [])
        self.fields.append((path, TENSOR, dtype, None if rank == 255 else dims))
        return b"L\x08" + meaning + struct.pack(f"<BB{len(dims)}q", dtype, rank, *dims)

    def read_body(self, body):
        """The dims, or None, and the bytes of each leaf that is not null, by its path."""
        leaves, at = {}, 0

        def take(size):
            nonlocal at
            at += size
            return body[at - size : at]

        def number():
            return int.from_bytes(take(8), "little")

        fixed = [f for f in self.fields if f[3] is not None and -1 not in f[3]]
        for path, _, dtype, dims in sorted(fixed, key=lambda f: -min(max(DTYPE_BITS[f[2]], 8), 64)):
            leaves[path] = dims, take(math.prod(dims) * DTYPE_BITS[dtype] // 8)
        for path, kind, dtype, dims in self.fields:
            at = padded(at)
            if kind == TENSOR and path not in leaves:
                dims = [-1] * number() if dims is None else dims
                dims = [number() if dim == -1 else dim for dim in dims]
                leaves[path] = dims, take(math.prod(dims) * DTYPE_BITS[dtype] // 8)
            elif kind not in (0, TENSOR):
                leaves[path] = None, take(number())
        assert padded(at) == len(body)
        return leaves

    def read(self, message):
        kind, number, key, body = read_frame(message)
        assert (kind, number, key, 24 + len(body)) == (1, self.low % 2**30, self.high, len(message))
        return self.read_body(body)


def read_frame(data):
    checksum, size, tag, check = struct.unpack_from("<QQII", data)
    assert check == x(data[8:20]) % 2**32
    return tag >> 30, tag % 2**30, checksum ^ x(data[24:size]), data[24:size]


def read_stream(data, is_log=False):
    """What `read_body` gives for each message."""
    assert data.startswith(START)
    is_open = False
    while data:
        kind, number, key, body = read_frame(data)
        if data.startswith(START):
            assert data[8:20] == struct.pack("<QI", 1, 0)
            assert is_log or not is_open
            schemas, serial, count, is_open = [], 0, 0, True
        elif not is_open:
            raise AssertionError("only a start may follow an end")
        elif kind == 0:
            assert number in (END, RESTART) and (key, body) == (count, b"")
            schemas, serial, is_open = [], 0, number == RESTART
        elif kind == 3:
            assert (number, key) == (len(schemas), serial)
            schemas.append(Schema(body[8 : 8 + int.from_bytes(body[:8], "little")]))
        else:
            assert (kind, key) == (2, schemas[number].high ^ serial)
            serial, count = serial + 1, count + 1
            yield schemas[number].read_body(body)
        data = data[24 + len(body) :]
    assert is_log or not is_open
