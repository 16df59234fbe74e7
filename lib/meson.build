# One static library for each layer. A layer includes only those listed before it.
layer_defaults = {
  'include_directories': [public_include, include_directories('.')],
  'gnu_symbol_visibility': 'inlineshidden',
  'pic': true,
}

layers = []
subdir('core')
subdir('nest')
subdir('hash')
subdir('cache')
subdir('codec')
subdir('storage')
subdir('checkpoint')
subdir('manager')
subdir('restore')
subdir('message')
subdir('interop')

# Before 1.0, each minor release may change the binary interface.
version_parts = meson.project_version().split('.')
abi_version = version_parts[0] + '.' + version_parts[1]

nestbuf_library = library(
  'nestbuf',
  link_whole: layers,
  dependencies: threads,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  link_depends: 'exports.map',
  version: meson.project_version(),
  soversion: abi_version,
  build_by_default: not get_option('python'),
  install: not get_option('python'),
)

# The public API, as users get it.
nestbuf_dep = declare_dependency(
  include_directories: public_include,
  link_with: nestbuf_library,
  dependencies: threads,
)
meson.override_dependency('nestbuf', nestbuf_dep)

# The same with the internal headers, linked statically: for the command, Python and the tests.
internal_dep = declare_dependency(
  include_directories: layer_defaults['include_directories'],
  link_with: layers,
  dependencies: threads,
)
