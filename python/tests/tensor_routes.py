"""The ways by which a state goes to storage and comes back in new memory, and how much to sample.

Set NESTBUF_TEST_SCALE to a number above 1 for that many times the usual sample.
"""

import os

import numpy as np

import nestbuf

SCALE = int(os.environ.get("NESTBUF_TEST_SCALE", "1"))


def _saved(state, folder):
    nestbuf.save(folder / "state.nestbuf", state, durable=False)
    return folder / "state.nestbuf"


def _by_manager(state, folder, **options):
    with nestbuf.CheckpointManager(folder / "run", durable=False, keep=1, **options) as manager:
        for _ in range(2):  # An incremental step takes its tensors from the one before.
            manager.save(max(manager.steps(), default=0) + 1, state)
            manager.wait()
        return manager.restore()[1]


def _converted(state, folder):
    nestbuf.convert(_saved(state, folder), folder / "converted.nestbuf")
    return nestbuf.load(folder / "converted.nestbuf")


def _blank(array):
    """A row-major array like this one, which shares with no other."""
    if isinstance(array, np.ndarray):
        return np.zeros(array.shape, array.dtype)
    blank = array.new_zeros(array.shape)
    return (
        blank.requires_grad_(array.requires_grad)
        if type(array) is type(blank)
        else type(array)(blank)
    )


def _restored(state, folder):
    return nestbuf.restore(_saved(state, folder), nestbuf.tree_map(_blank, state)).state


ROUTES = {
    "loads": lambda state, folder: nestbuf.loads(nestbuf.dumps(state)),
    "load": lambda state, folder: nestbuf.load(_saved(state, folder)),
    "restore": _restored,
    "reader": lambda state, folder: nestbuf.open(_saved({"in": state}, folder))["in"].load(),
    "mapped": lambda state, folder: nestbuf.open(_saved(state, folder)).mapped(),
    "convert": _converted,
    "manager": lambda state, folder: _by_manager(state, folder, background=False),
    "background": lambda state, folder: _by_manager(
        state, folder, background=True, incremental=True
    ),
}
