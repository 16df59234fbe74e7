"""A storage backend for `torch.distributed.checkpoint`: see docs/distributed.md.

    dcp.save(state, storage_writer=nestbuf.distributed.Writer(folder))
    dcp.load(state, storage_reader=nestbuf.distributed.Reader(folder))

Importing this module imports PyTorch.
"""

from ._reader import Reader
from ._storage import latest_step
from ._writer import Writer

__all__ = ["Reader", "Writer", "latest_step"]

Reader.__module__ = Writer.__module__ = latest_step.__module__ = __name__  # For pickles.
