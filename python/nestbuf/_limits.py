"""The bounds on what is read, saved and walked."""

import dataclasses

from ._errors import UsageError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on what is read. A save applies them too, so whatever saves also loads."""

    max_depth: int = 1000
    max_leaves: int = 16_000_000
    max_nodes: int = 1_000_000
    """Once shared subtrees are expanded. Each byte of the manifest allows 4 more."""
    max_expansion: int = 4 << 30
    """The bytes of tensors in a compressed file. Each byte that stores them allows 256 more."""

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if type(limit) is not int or not 0 <= limit < 2**64:
                raise UsageError(f"{name} is a count, not {limit!r}")
