suites += {
  'core': [
    files(
      'arena_test.cpp',
      'blueprint_test.cpp',
      'builder_test.cpp',
      'cpu_quota_test.cpp',
      'descriptor_test.cpp',
      'flatten_test.cpp',
      'key_test.cpp',
      'model_test.cpp',
      'parallel_test.cpp',
      'print_test.cpp',
      'tensor_test.cpp',
      'value_test.cpp',
      'view_test.cpp',
    ),
    [],
  ],
}
