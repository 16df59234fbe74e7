suites += {
  'faults': [
    files(
      'allocation_test.cpp',
      'failing_allocator.cpp',
      'injection_test.cpp',
      'leftovers_test.cpp',
      'limits_test.cpp',
      'permissions_test.cpp',
      'process_test.cpp',
      'run_test.cpp',
      'target_test.cpp',
    ),
    command_dep,
  ],
}
