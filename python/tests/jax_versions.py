"""What has another name in JAX 0.6. Python 3.10 has none later."""

import jax
import jax.experimental

IS_OLD = jax.__version_info__ < (0, 7)
enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
set_mesh = jax.set_mesh if hasattr(jax, "set_mesh") else jax.sharding.use_mesh
