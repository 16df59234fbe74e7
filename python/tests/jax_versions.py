"""What differs between the versions of JAX and Flax that each version of Python gets."""

import importlib.metadata

import jax
import jax.experimental
import pytest

IS_OLD = jax.__version_info__ < (0, 7)
enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
set_mesh = jax.set_mesh if hasattr(jax, "set_mesh") else jax.sharding.use_mesh

try:
    from flax import nnx
except ImportError:  # It imports private names of JAX, which a newer JAX may lack.
    nnx = None

needs_nnx = pytest.mark.skipif(nnx is None, reason="this Flax cannot import NNX with this JAX")
needs_nnx_variables = pytest.mark.skipif(
    nnx is None or importlib.metadata.version("flax").startswith("0.10."),
    reason="NNX cannot be imported, or is from before Flax 0.11, when a state held no variables",
)
