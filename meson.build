project(
  'nestbuf',
  'cpp',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: [
    'cpp_std=c++20',
    'buildtype=release',
    'b_ndebug=if-release',
    'warning_level=3',
    # Each target is one file, which parses the headers once.
    'unity=on',
    'unity_size=1000',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments('-Wconversion', '-Wshadow', language: 'cpp')

public_include = include_directories('include')
with_tests = get_option('tests') and not meson.is_subproject()

subdir('dependencies')
subdir('schema')
subdir('lib')
subdir('tools')
if get_option('python')
  subdir('python')
else
  install_subdir('include/nestbuf', install_dir: get_option('includedir'), install_tag: 'devel')
  # A static library leaves it to the user's program to link zstd.
  still_to_link = get_option('default_library') == 'shared' ? [] : [zstd]
  import('pkgconfig').generate(
    name: 'nestbuf',
    description: 'Nested state in one flat buffer: restructuring, checkpoints and cache keys',
    libraries: ['-L${libdir}', '-lnestbuf', threads] + still_to_link,
  )
  subdir('cmake')
endif
if with_tests
  subdir('tests')
  subdir('fuzz')
endif
if with_tests or get_option('examples')
  subdir('examples')
endif
if get_option('benchmarks')
  subdir('bench')
endif
