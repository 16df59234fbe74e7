layers += static_library(
  'nestbuf_storage',
  'atomic_file.cpp',
  'file_system.cpp',
  'input.cpp',
  'leftovers.cpp',
  'permissions.cpp',
  kwargs: layer_defaults,
)
