layers += static_library(
  'nestbuf_cache',
  'cache_key.cpp',
  'columns.cpp',
  'differences.cpp',
  'function_cache.cpp',
  'object_walk.cpp',
  'pending.cpp',
  'signature.cpp',
  'specs.cpp',
  'unshare.cpp',
  kwargs: layer_defaults,
)
