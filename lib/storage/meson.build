layers += static_library(
  'nestbuf_storage',
  'atomic_file.cpp',
  'file_lock.cpp',
  'file_sink.cpp',
  'file_system.cpp',
  'input.cpp',
  'leftovers.cpp',
  'local_storage.cpp',
  'permissions.cpp',
  'prefetch.cpp',
  'storage.cpp',
  kwargs: layer_defaults,
)
