"""Not every Flax that a version of Python gets has an NNX that works."""

import importlib

import flax
import jax
import pytest
from packaging.version import Version

_FLAX = Version(flax.__version__)
# It imports a private name that JAX has dropped. Merely trying would leave classes registered.
_IS_BROKEN = Version("0.12.12") >= _FLAX and not hasattr(jax._src.tree_util, "_registry")
nnx = None if _IS_BROKEN else importlib.import_module("flax.nnx")

needs_nnx = pytest.mark.skipif(_IS_BROKEN, reason="this Flax cannot import NNX with this JAX")
needs_nnx_variables = pytest.mark.skipif(
    _IS_BROKEN or Version("0.11") > _FLAX,
    reason="NNX cannot be imported, or is from before Flax 0.11, when a state held no variables",
)
