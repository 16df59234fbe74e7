"""Fuzzes the Python loader: `loader_fuzz.py SECONDS [FIRST_SEED]`.

A sample is taken apart into what its file holds. Type names, attributes, notes, static data and
values are then changed, and the result is saved, so its checksums are valid. Each such file must
load or raise a `nestbuf.Error`.
"""

import collections
import contextlib
import dataclasses
import enum
import itertools
import random
import resource
import sys
import time
import warnings
from unittest import mock

import attrs
import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import test_checkpoint_types
import test_data_libraries as data
import torch
from flax_versions import nnx

import nestbuf
from nestbuf._checkpoint.loader import Loader
from nestbuf._frameworks import host
from nestbuf._frameworks.interface import Recipe
from nestbuf._values import encoding, stand_ins

Act = enum.Enum("Act", {"GELU": "gelu"}, type=str)
Access = enum.IntFlag("Access", "READ WRITE")
Point = collections.namedtuple("Point", "x y", defaults=[0])
Pair = attrs.make_class("Pair", ["a", "b"], slots=True)
STATIC = dataclasses.field(default="m", metadata={"static": True})
Config = dataclasses.make_dataclass("Config", ["rate", ("unit", str, STATIC)])


class Table(dict):
    def __reduce__(self):
        return Table, (dict(self),)


TYPES = [Act, Access, Point, Pair, Config, Table]


def samples():
    weight, table = torch.ones(2, 3), Table(a=1)
    tagged = torch.ones(2)
    tagged.scale = table.scale = 0.5
    yield from test_checkpoint_types.VALUES.values()
    yield from (Act.GELU, Access(3), Point(1, 2), Pair(1, 2), Config(0.1), table, {Act.GELU: 1})
    yield from ([weight, weight.T, weight[1]], tagged, weight.to_sparse(), weight.to_sparse_csr())
    yield from (torch.empty(2, device="meta"), jax.numpy.ones(2), jax.random.key(0))
    yield jax.ShapeDtypeStruct((2,), "float32")
    if nnx is not None:
        yield nnx.State({"w": nnx.Param(1.0, tag="a")})
    yield from (*data.COLUMNS.values(), *data.INDEXES.values(), *data.ARROW, *data.NUMPY)
    yield from (*data.SPARSE[::2], pd.DataFrame({"a": [1], "b": "x"}), pa.table({"a": [1]}))


@dataclasses.dataclass(eq=False)
class RawLeaf:
    value: object
    name: str = ""
    attributes: str = ""
    note: str = ""


@dataclasses.dataclass(eq=False)
class RawNode:
    kind: str
    name: str
    ordered: bool
    static: object
    children: object


def take_apart(sample):
    def leaf(self, leaf_type, note=""):
        name, attributes, dtype = leaf_type

        def make(value):
            return RawLeaf(value, name, attributes, note)

        return Recipe(None, make) if dtype is None else host.via_host(dtype, make)

    def container(self, kind, name, ordered, fields):
        return lambda static, children: RawNode(kind, name, ordered, static, children)

    saved = nestbuf.dumps([sample])
    with mock.patch.multiple(Loader, leaf=leaf, noted_scalar=leaf, container=container):
        return nestbuf.loads(saved)


def parts_of(raw):
    yield raw
    if isinstance(raw, RawNode):
        yield from parts_of(raw.static)
        yield from parts_of(raw.children)
    elif isinstance(raw, dict | list | tuple):
        for child in raw.values() if isinstance(raw, dict) else raw:
            yield from parts_of(child)


VALUES = [None, True, -1, 0, 3, 2**31, 2**63, -(2**200), 0.5, "", "__class__", "\0", b"", [], {}]
VALUES += [np.array([0, -1, 2**40]), np.zeros((0, 2), "u1"), np.array(True), nestbuf.UNKNOWN]
VALUES += [nestbuf.TensorSpec("float32", dims) for dims in (None, (None,), (2**62, 2))]
NOTES = ["value=?", "value=i:x", "value=f:", "value=b:0", "value=s", "order=1,0", "order=0,0"]
NOTES += ["view=0,4,32", "view=0,1,32", "view=0,9999999999999999999,1;order=1,0", ";=;%"]
PIECES = ["[", "]", " ", "0", "9" * 30, "-", "\0", "²", "\ud800", ":", ".", "%", ",", "("]


class Fuzzer:
    def __init__(self):
        self.cases = [([sample], take_apart(sample)) for sample in samples()]
        self.parts = [part for _, raw in self.cases for part in parts_of(raw)]
        named = [part for part in self.parts if isinstance(part, RawLeaf | RawNode)]
        leaves = [part for part in named if isinstance(part, RawLeaf)]
        self.texts = {
            "name": sorted({part.name for part in named}),
            "attributes": sorted({"cuda:0", "gpu:9", "meta", *(p.attributes for p in leaves)}),
            "note": sorted({*NOTES, *(part.note for part in leaves)}),
        }

    def changed_text(self, rng, text, others):
        cut = rng.randint(0, len(text))
        inserted = text[:cut] + rng.choice(PIECES) + text[cut + rng.randrange(2) :]
        return rng.choice([rng.choice(others), rng.choice(others), text[:cut], inserted])

    def changed(self, rng, raw):
        if rng.random() < 0.25:
            return rng.choice(rng.choice([VALUES, self.parts]))
        if isinstance(raw, RawNode):
            if rng.random() < 0.5:
                return dataclasses.replace(raw, static=rng.choice(rng.choice([VALUES, self.parts])))
            name = self.changed_text(rng, raw.name, self.texts["name"])
            return dataclasses.replace(raw, name=rng.choice([name, f"keyed[{name}]"]))
        if isinstance(raw, dict):
            renamed = rng.choice([*raw, None])
            key = rng.choice(["__class__", "__dict__", "default_factory", "x", None, 1])
            return {key if old == renamed else old: child for old, child in raw.items()}
        if isinstance(raw, list | tuple):
            return rng.choice([raw[1:], raw + raw[:1], raw[::-1]])
        raw = raw if isinstance(raw, RawLeaf) else RawLeaf(raw)
        if (field := rng.choice(["value", *self.texts])) != "value":
            text = self.changed_text(rng, getattr(raw, field), self.texts[field])
            return dataclasses.replace(raw, **{field: text})
        value = raw.value
        if isinstance(value, str):
            value = self.changed_text(rng, value, PIECES)
        elif isinstance(value, np.ndarray) and value.size:
            noise = np.frombuffer(rng.randbytes(value.nbytes), value.dtype).reshape(value.shape)
            value = rng.choice([noise, value.ravel()[1:], value.ravel()[::-1], value[..., None]])
        else:
            value = rng.choice(VALUES)
        return dataclasses.replace(raw, value=value)

    def rebuilt(self, rng, raw, chosen):
        """A state that saves as `raw` did, but for the parts whose turn `chosen` names."""
        if next(chosen):
            raw = self.changed(rng, raw)
        if isinstance(raw, RawNode):
            static = self.rebuilt(rng, raw.static, chosen)
            children = self.rebuilt(rng, raw.children, chosen)
            fields = tuple(children) if raw.kind == "record" else None
            return stand_ins.rebuild((raw.kind, raw.name, raw.ordered, fields), static, children)
        if isinstance(raw, dict):
            return {key: self.rebuilt(rng, child, chosen) for key, child in raw.items()}
        if isinstance(raw, list | tuple):
            return type(raw)(self.rebuilt(rng, child, chosen) for child in raw)
        return _Leaf(raw) if isinstance(raw, RawLeaf) else raw

    def run(self, seed):
        """Whether the seed gave a file. Some changes are more than the format can hold."""
        rng = random.Random(seed)
        sample, raw = rng.choice(self.cases)
        count = sum(1 for _ in parts_of(raw))
        turns = {rng.randrange(1, count) for _ in range(rng.randint(1, 2))}
        try:
            state = self.rebuilt(rng, raw, (turn in turns for turn in itertools.count()))
            with mock.patch.object(encoding, "encode", _encode):
                saved = nestbuf.dumps(state)
        except (TypeError, ValueError):
            return False
        framework = rng.choice(["numpy", "torch", "jax"])
        for options in ({}, {"types": TYPES}, {"like": sample}, {"framework": framework}):
            with warnings.catch_warnings(), contextlib.suppress(nestbuf.Error):
                warnings.simplefilter("ignore")
                nestbuf.loads(saved, **options)
        return True


class _Leaf:
    def __init__(self, raw):
        self.raw = raw


def _encode(leaf, encode=encoding.encode):
    if not isinstance(leaf, _Leaf):
        return encode(leaf)
    return leaf.raw.value, leaf.raw.name, leaf.raw.attributes, None, leaf.raw.note


def main(seconds, first_seed=None):
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    fuzzer, files, failures = Fuzzer(), 0, 0
    seed = first_seed = random.getrandbits(32) if first_seed is None else first_seed
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        try:
            files += fuzzer.run(seed)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {error!r:.200}", flush=True)
        seed += 1
    print(f"{files} files from seed {first_seed} on, {failures} failures")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
