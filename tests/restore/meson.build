standard_types = meson.current_source_dir() / 'standard_types.nestbuf'
suites += {
  'restore': [
    files(
      'cast_test.cpp',
      'columns_test.cpp',
      'eigen_test.cpp',
      'evolve_test.cpp',
      'executor_test.cpp',
      'match_test.cpp',
      'members_test.cpp',
      'object_test.cpp',
      'prefixes_test.cpp',
      'rename_test.cpp',
      'rows_test.cpp',
      'standard_types_test.cpp',
      'transfer_test.cpp',
    ),
    [
      eigen,
      declare_dependency(compile_args: '-DNESTBUF_STANDARD_TYPES="@0@"'.format(standard_types)),
    ],
  ],
}
