"""A second reader, written from docs/format.md alone. It trusts the structure of its input."""

import itertools
import math
import struct
from dataclasses import dataclass

import codec_reference
import xxhash

MIB = 1 << 20
DTYPE_BITS = [8, 8, 16, 32, 64, 8, 16, 32, 64, 16, 16, 32, 64, 64, 128, *[8] * 8, 6, 6, 4]
LEAF, DICT, RECORD, COMPOSITE = 0, 3, 4, 5
TENSOR, SPEC = 8, 9


def h(data):
    return xxhash.xxh3_128_digest(data)[::-1]


def field(data):
    return struct.pack("<I", len(data)) + data


class Table:
    """A FlatBuffers table whose fields are all tables or vectors."""

    def __init__(self, data, pointer):
        self.data = data
        self.at = pointer + self.read("I", pointer)
        self.vtable = self.at - self.read("i", self.at)

    def read(self, code, at):
        return struct.unpack_from("<" + code, self.data, at)[0]

    def pointer(self, slot):
        present = 4 + 2 * slot < self.read("H", self.vtable)
        offset = self.read("H", self.vtable + 4 + 2 * slot) if present else 0
        return offset and self.at + offset

    def raw(self, slot, item_size):
        pointer = self.pointer(slot)
        if not pointer:
            return b""
        start = pointer + self.read("I", pointer)
        return self.data[start + 4 : start + 4 + item_size * self.read("I", start)]

    def structs(self, slot, layout):
        return list(struct.iter_unpack("<" + layout, self.raw(slot, struct.calcsize("<" + layout))))

    def strings(self, slot):
        pointer = self.pointer(slot)
        first = pointer and pointer + self.read("I", pointer) + 4
        places = [first + 4 * i + to for i, (to,) in enumerate(self.structs(slot, "I"))]
        return [self.data[at + 4 : at + 4 + self.read("I", at)] for at in places]

    def texts(self, slot):
        ends, pool = [end for (end,) in self.structs(slot, "I")], self.raw(slot + 1, 1)
        return [pool[start:end] for start, end in zip([0, *ends], ends, strict=False)]


@dataclass
class Node:
    kind: int
    flags: int
    leaves: int
    name: bytes
    children: list
    keys: list
    orders: list
    static: tuple


def read_root(descriptor):
    edges, entries = descriptor.structs(1, "II"), descriptor.structs(2, "II")
    texts, nodes = descriptor.texts(3), []
    for kind, flags, count, leaves, edge, entry, name, data, values in descriptor.structs(
        0, "BBxx7I"
    ):
        children = [nodes[edges[edge + (0 if flags & 1 else i)][0]] for i in range(count)]
        own = entries[entry : entry + count] if kind in (DICT, RECORD) else []
        keys, orders = [texts[key] for key, _ in own], [order for _, order in own]
        static = (nodes[data], b"".join(static_leaves(texts[values]))) if flags & 4 else ()
        nodes.append(Node(kind, flags, leaves, texts[name], children, keys, orders, static))
    return nodes[-1]


def static_leaves(text):
    """The bytes of each leaf, without its note."""
    at = 0
    while at < len(text):
        kind, at, fields = text[at : at + 1], at + 1, []
        for _ in range(3):
            start, at = at + 4, at + 4 + struct.unpack_from("<I", text, at)[0]
            fields.append(text[start:at])
        if fields[0].startswith(b"enum[") and fields[1].startswith(b"value="):
            fields[1] = b""
        yield kind + b"".join(map(field, fields))


def before_first_bool(leaves):
    return b"".join(itertools.takewhile(lambda leaf: leaf[0] != 1, static_leaves(leaves)))


def element_type(name):
    outer, bracket, inner = name.partition(b"[")
    if not bracket or not inner.endswith(b"]"):
        return b""
    if outer in (b"numpy.datetime64", b"numpy.timedelta64"):
        return name.removeprefix(b"numpy.")
    if outer == b"jax.random.key":
        return name
    return inner[:-1] if outer in (b"numpy.ndarray", b"jax.Array") else element_type(inner[:-1])


def paths_digest(node):
    if node.kind == LEAF:
        return h(b"L")
    if node.kind == COMPOSITE:
        inner = paths_digest(node.children[0])
        is_sparse = node.name == b"torch.sparse" and node.static and node.leaves
        shape = before_first_bool(node.static[1]) if is_sparse else b""
        return h(b"S" + field(shape) + inner) if shape else inner
    parts = [
        field(node.keys[i] if node.keys else struct.pack("<Bq", 2, i)) + paths_digest(child)
        for i, child in enumerate(node.children)
        if child.leaves
    ]
    return h(b"C" + struct.pack("<Q", len(parts)) + b"".join(parts))


def types_digest(node, strictness):
    out = b"N" + bytes([node.kind, node.flags & 6]) + field(node.name)
    if node.static:
        out += types_digest(node.static[0], strictness) + field(node.static[1])
    out += struct.pack("<Q", len(node.children))
    for i, child in enumerate(node.children):
        if node.keys:
            out += field(node.keys[i])
        if node.kind == DICT and (node.flags & 2 or strictness == 2):
            out += struct.pack("<I", node.orders[i])
        out += types_digest(child, strictness)
    return h(out)


def leaf_paths(node, path=()):
    if node.kind == LEAF:
        yield path
    for i, child in enumerate(node.children):
        key = node.keys[i] if node.keys else struct.pack("<Bq", 2, i)
        yield from leaf_paths(child, path if node.kind == COMPOSITE else (*path, key))


class File:
    def __init__(self, data, base=None):
        offset, size, digest, version, magic = struct.unpack("<QQ16sI4x8s", data[-48:])
        assert data[:64] == magic + struct.pack("<I52x", version)
        assert (magic, version, offset + size) == (b"\x89NESTBUF", 1, len(data) - 48)
        assert h(data[offset:-48]) == digest
        manifest = Table(data[offset:-48], 0)
        self.data = data
        self.root = read_root(Table(manifest.data, manifest.pointer(1)))
        self.texts = manifest.texts(9)
        self.leaves = manifest.structs(2, "B3xIQ")
        self.types = [(0, 0), *manifest.structs(3, "II")]
        dims = [dim for (dim,) in manifest.structs(5, "q")]
        self.shapes = [
            (dtype, rank, dims[first : first + rank % 255])
            for dtype, rank, first in manifest.structs(4, "BBxxI")
        ]
        self.payloads = manifest.structs(6, "QII")
        self.chunks = manifest.raw(7, 16)
        self.metadata = {self.texts[k]: self.texts[v] for k, v in manifest.structs(8, "II")}
        self.notes = {leaf: self.texts[text] for leaf, text in manifest.structs(11, "II")}
        self.features = manifest.strings(0)
        assert set(self.features) <= {b"codecs", b"delta"}
        self.stored = manifest.structs(12, "Q16sIB3x")
        self.base_chunks = [digest for (digest,) in manifest.structs(13, "16s")]
        self.base = base

    def tensors(self):
        """The path, the shape and the payload of each leaf that is a tensor."""
        return [
            (path, self.shapes[self.payloads[data][1]], data)
            for path, (kind, _, data) in zip(leaf_paths(self.root), self.leaves, strict=True)
            if kind == TENSOR
        ]

    def base_of(self, payload):
        theirs = self.base.tensors()
        return next(
            self.base.content(found)
            for path, shape, own in self.tensors()
            for base_path, base_shape, found in theirs
            if (own, path, shape) == (payload, base_path, base_shape)
        )

    def content(self, payload):
        offset, shape, first_chunk = self.payloads[payload]
        dtype, _, dims = self.shapes[shape]
        size = math.prod(dims) * DTYPE_BITS[dtype] // 8
        if b"codecs" not in self.features:
            return self.data[offset : offset + size]
        content = b""
        for index, at in enumerate(range(0, size, MIB), first_chunk):
            start, checksum, length, codec = self.stored[index]
            stored, base = self.data[start : start + length], None
            assert h(stored) == checksum
            if self.base_chunks and any(self.base_chunks[index]):
                base = self.base_of(payload)[at : at + MIB]
                assert h(base) == self.base_chunks[index]
            content += codec_reference.decode(codec, stored, min(MIB, size - at), base)
        return content

    def shape_bytes(self, shape):
        dtype, rank, dims = self.shapes[shape]
        return struct.pack(f"<BB{len(dims)}q", dtype, rank, *dims)

    def content_digest(self, payload):
        content, first_chunk = self.content(payload), self.payloads[payload][2]
        digests = b"".join(h(content[at : at + MIB]) for at in range(0, len(content), MIB))
        assert self.chunks.startswith(digests, 16 * first_chunk)
        return h(digests)

    def leaf_bytes(self, kind, data, mode):
        if kind in (3, 6, 7):
            text = self.texts[data]
            return struct.pack("<Q", len(text)) + (text if len(text) <= 256 else h(text))
        if kind == TENSOR:
            content = self.content_digest(data) if mode == 0 else b""
            return self.shape_bytes(self.payloads[data][1]) + content
        if kind == SPEC:
            return self.shape_bytes(data & 0xFFFFFFFF) + field(self.texts[data >> 32])
        if kind == 5:
            return self.texts[data]
        return struct.pack("<Q", data)[: {1: 1, 2: 8, 4: 8}.get(kind, 0)]

    def digest(self, strictness, mode):
        root = types_digest(self.root, strictness) if strictness else paths_digest(self.root)
        out = b"R" + bytes([1, strictness, mode]) + root + struct.pack("<Q", len(self.leaves))
        for kind, leaf_type, data in self.leaves:
            name, attributes = (self.texts[text] for text in self.types[leaf_type])
            if element_type(name) and strictness == 0:
                out += b"E" + field(element_type(name))
            if name and strictness >= 1:
                out += b"T" + field(name)
            if attributes and strictness >= 2:
                out += b"A" + field(attributes)
            out += bytes([kind]) + self.leaf_bytes(kind, data, mode)
        return h(out)[::-1].hex()
