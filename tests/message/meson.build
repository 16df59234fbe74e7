suites += {
  'message': [files('log_test.cpp', 'object_test.cpp', 'schema_test.cpp', 'stream_test.cpp'), []],
}
