command_library = static_library(
  'nestbuf_command',
  'arguments.cpp',
  'console.cpp',
  'convert.cpp',
  'diff.cpp',
  'get.cpp',
  'hash.cpp',
  'hashing.cpp',
  'logs.cpp',
  'ls.cpp',
  'ls_json.cpp',
  'ls_steps.cpp',
  'ls_tree.cpp',
  'progress_bar.cpp',
  'source.cpp',
  'summary.cpp',
  'verify.cpp',
  cpp_args: '-DNESTBUF_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [internal_dep, cli11],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)

# `nestbuf::command::run`, from "command.hpp": for the program, Python and the tests.
command_dep = declare_dependency(
  include_directories: include_directories('.'),
  link_with: command_library,
  dependencies: internal_dep,
)

nestbuf_command = executable('nestbuf', 'main.cpp', dependencies: command_dep, install: true)
