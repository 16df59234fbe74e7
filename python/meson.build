# nanobind comes as sources in a Python package.
nanobind_dir = run_command(
  py,
  '-c',
  'import nanobind, os; print(os.path.dirname(nanobind.__file__))',
  check: true,
).stdout().strip()
nanobind_headers = declare_dependency(
  compile_args: ['-isystem' + nanobind_dir / 'include', '-fno-strict-aliasing', '-DNDEBUG'],
  dependencies: python_headers.as_system(),
)
nanobind = static_library(
  'nanobind',
  nanobind_dir / 'src/nb_combined.cpp',
  cpp_args: ['-isystem' + nanobind_dir / 'ext/robin_map/include', '-w'],
  dependencies: nanobind_headers,
  gnu_symbol_visibility: 'hidden',
  override_options: ['optimization=s', 'unity=off'],
  pic: true,
)

numpy_dir = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true)
numpy_headers = declare_dependency(compile_args: '-isystem' + numpy_dir.stdout().strip())

py.extension_module(
  '_core',
  'src/cache/front.cpp',
  'src/cache/key_object.cpp',
  'src/cache/structural.cpp',
  'src/calls.cpp',
  'src/checkpoint/convert.cpp',
  'src/checkpoint/from_bytes.cpp',
  'src/checkpoint/lay_out.cpp',
  'src/checkpoint/leaves.cpp',
  'src/checkpoint/manager.cpp',
  'src/checkpoint/part.cpp',
  'src/checkpoint/restore.cpp',
  'src/checkpoint/save.cpp',
  'src/checkpoint/shard_reading.cpp',
  'src/checkpoint/shards.cpp',
  'src/checkpoint/state.cpp',
  'src/dropins/bindings.cpp',
  'src/dropins/pairing.cpp',
  'src/frameworks/arrays.cpp',
  'src/frameworks/jax_arrays.cpp',
  'src/frameworks/new_ndarrays.cpp',
  'src/frameworks/numpy_arrays.cpp',
  'src/frameworks/torch_shapes.cpp',
  'src/frameworks/torch_tensors.cpp',
  'src/key_convert.cpp',
  'src/messages/decoder.cpp',
  'src/messages/plain_state.cpp',
  'src/messages/schema.cpp',
  'src/messages/streams.cpp',
  'src/module.cpp',
  'src/package.cpp',
  'src/run_command.cpp',
  'src/shutdown.cpp',
  'src/storage/python_storage.cpp',
  'src/support.cpp',
  'src/trees/descriptor_methods.cpp',
  'src/trees/descriptor_object.cpp',
  'src/trees/functions.cpp',
  'src/trees/key_sort.cpp',
  'src/trees/keys.cpp',
  'src/trees/node.cpp',
  'src/trees/policy.cpp',
  'src/trees/stack.cpp',
  'src/trees/table.cpp',
  'src/trees/tape.cpp',
  'src/trees/walk_limits.cpp',
  'src/values/converted.cpp',
  'src/values/layouts.cpp',
  'src/values/leaves.cpp',
  cpp_args: '-DNESTBUF_VERSION="@0@"'.format(meson.project_version()),
  include_directories: 'src',
  dependencies: [command_dep, nanobind_headers, numpy_headers, dependency('dl')],
  link_with: nanobind,
  link_args: [
    cpp.get_supported_link_arguments('-Wl,--exclude-libs,ALL'),
    # src/shutdown.cpp says why.
    '-Wl,--wrap=__gxx_personality_v0,--wrap=PyGILState_Ensure,--wrap=PyEval_SaveThread',
  ],
  install: true,
  install_tag: 'python-runtime',
  subdir: 'nestbuf',
)

install_subdir(
  'nestbuf',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: '__pycache__',
)
