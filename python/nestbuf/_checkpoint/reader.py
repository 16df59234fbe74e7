"""An open file, read a part at a time."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, TypeAlias

from .. import _core
from .._errors import NotFoundError, UsageError
from .._frameworks import FRAMEWORKS
from .._specs import TensorSpec
from .loader import Loader

KeyPath: TypeAlias = "str | tuple[Hashable, ...]"
"""A tuple of keys, or the text that the command takes, such as "params/layers/0"."""


def with_dtype(part: _core.checkpoint.Part, dtype: Any) -> _core.checkpoint.Part:
    if dtype is None:
        return part
    name = getattr(dtype, "__name__", None) or str(dtype).rpartition(".")[2]
    return part.cast(name, {name for each in FRAMEWORKS.values() for name in each.type_names})


class Reader:
    """An open file or folder, or a subtree of one, as `nestbuf.open` returns it.

    Indexing gives a leaf's value, verified and in memory of its own, or a reader for a container.
    What a reader has returned stays valid once it is closed, and a later save to its path does not
    affect it. Thread-safe.
    """

    def __init__(
        self,
        part: _core.checkpoint.Part,
        framework: str | None,
        device: Any,
        types: Iterable[type],
    ) -> None:
        self._open: _core.checkpoint.Part | None = part
        self._options = framework, device, tuple(types)
        self._loader()  # Checks the options.

    @property
    def _part(self) -> _core.checkpoint.Part:
        part = self._open
        if part is None:
            raise UsageError("the reader is closed")
        return part

    def _loader(self) -> Loader:
        return Loader(*self._options, self._part.file)

    @property
    def metadata(self) -> dict[str, str]:
        """The whole file's."""
        return self._part.metadata()

    @property
    def has_checksums(self) -> bool:
        """False for safetensors and JSON, in which a changed element cannot be noticed."""
        return self._part.has_checksums

    @property
    def spec(self) -> TensorSpec | None:
        """The dtype and dims, if this is a tensor. Reads nothing."""
        spec = self._part.spec()
        return None if spec is None else TensorSpec(*spec)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a tensor. Reads nothing."""
        return self._tensor_spec("shape")[1]

    @property
    def dtype(self) -> str:
        """Of a tensor, by name, such as "bfloat16". Reads nothing."""
        return self._tensor_spec("dtype")[0]

    def _tensor_spec(self, wanted: str) -> tuple[str, tuple[int, ...]]:
        if (spec := self._part.spec()) is None:
            raise AttributeError(f"only a tensor has a {wanted}, and this is {self!r}")
        return spec

    def at(self, path: KeyPath) -> Reader:
        """The reader for a container, a leaf or a prefix of dotted names. Reads nothing."""
        return Reader(self._part.at(path, by_prefix=True), *self._options)

    def load(self, *, dtype: Any = None) -> Any:
        """All of this part, in memory of its own. Reads only its tensors."""
        return with_dtype(self._part, dtype).load(self._loader(), False)

    def mapped(self) -> Any:
        """All of this part, with arrays that lie in a copy-on-write mapping of the file.

        Each is verified when first asked for. Writing to one never changes the file, but shows in
        other results of `mapped`. If the file is overwritten in place the arrays change, and if it
        is cut off, touching them kills the process. Where there is no file to map, this is `load`.
        """
        return self._part.load(self._loader(), True)

    def verify(self) -> None:
        """Checks every byte of this part's tensors, in bounded memory.

        Where there are no checksums it can only read them, and warns of that.
        """
        self._part.verify()
        if not self.has_checksums:
            warnings.warn(
                f"{self._part.file or 'the file'}: the structure is sound and the tensors can be "
                "read, but their elements are not checked, as the format has no checksums",
                stacklevel=2,
            )

    def __getitem__(self, key: Any) -> Any:
        """On a tensor, a slice or an index picks rows, and only their chunks are read."""
        part = self._part
        if (spec := self.spec) is not None:
            return self._rows(spec, key)
        if part.kind in ("list", "tuple") and type(key) is int and -part.size <= key < 0:
            key += part.size
        child = part.at((key,))
        if child.kind in ("leaf", "composite"):
            return child.load(self._loader(), False)
        return Reader(child, *self._options)

    def _rows(self, spec: TensorSpec, key: Any) -> Any:
        if not spec.dims:
            raise UsageError("a tensor of rank 0 has no rows: call load")
        if isinstance(key, tuple):
            raise UsageError("a reader picks only rows: index the result along other axes")
        rows = range(spec.dims[0] or 0)
        if not isinstance(key, slice):
            return self._part.rows(self._loader(), rows[operator.index(key)], 1)[0]
        if rows[key].step != 1:
            raise UsageError("a range of rows has no step")
        return self._part.rows(self._loader(), rows[key].start, len(rows[key]))

    def keys(self) -> list[Any]:
        """Keys, field names or indices, in the order that they were saved in."""
        return self._part.keys()

    def items(self) -> Iterator[tuple[Any, Any]]:
        return ((key, self[key]) for key in self.keys())

    def __iter__(self) -> Iterator[Any]:
        """As the saved container iterates: a sequence's items, or else the keys."""
        if self._part.kind in ("list", "tuple"):
            return (self[index] for index in self.keys())
        return iter(self.keys())

    def __len__(self) -> int:
        return self._part.size

    def __bool__(self) -> bool:
        return True

    def __contains__(self, key: object) -> bool:
        """Whether there is such a key, field name or index."""
        try:
            self._part.at((key,))
        except NotFoundError:
            return False
        return True

    def close(self) -> None:
        """The file is let go once the readers of its parts are closed or dropped too."""
        self._open = None

    def __enter__(self) -> Reader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        part = self._open
        return f"<nestbuf.Reader {'closed' if part is None else 'at ' + part.describe()}>"
