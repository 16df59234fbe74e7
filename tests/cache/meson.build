suites += {
  'cache': [
    files('concurrency_test.cpp', 'memoize_test.cpp', 'own_types_test.cpp', 'signature_test.cpp'),
    [],
  ],
}

test(
  'misuse',
  find_program('check_misuse.sh'),
  args: [
    files('misuse.cpp'),
    cpp.cmd_array(),
    '-std=c++20',
    cpp.get_supported_arguments('-ferror-limit=0'),
    '-I' + meson.project_source_root() / 'include',
    '-isystem' + eigen.get_variable(pkgconfig: 'prefix') / 'include/eigen3',
  ],
  timeout: 120,
)
