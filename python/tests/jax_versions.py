"""What has another name in JAX 0.6, or is absent from Flax 0.10. Python 3.10 has none later."""

import importlib.metadata

import jax
import jax.experimental
import pytest

IS_OLD = jax.__version_info__ < (0, 7)
enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
set_mesh = jax.set_mesh if hasattr(jax, "set_mesh") else jax.sharding.use_mesh

needs_nnx_variables = pytest.mark.skipif(
    importlib.metadata.version("flax").startswith("0.10."),
    reason="before Flax 0.11, an NNX state holds no variables, and is refused",
)
