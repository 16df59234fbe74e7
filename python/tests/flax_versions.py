"""Not every Flax that a version of Python gets has an NNX that works."""

import importlib.metadata

import pytest

try:
    from flax import nnx
except ImportError:  # It imports private names of JAX, which a newer JAX may lack.
    nnx = None

needs_nnx = pytest.mark.skipif(nnx is None, reason="this Flax cannot import NNX with this JAX")
needs_nnx_variables = pytest.mark.skipif(
    nnx is None or importlib.metadata.version("flax").startswith("0.10."),
    reason="NNX cannot be imported, or is from before Flax 0.11, when a state held no variables",
)
