sources = files(
  'compressed_test.cpp',
  'damage_test.cpp',
  'malformed_descriptor_test.cpp',
  'malformed_flatbuffer_test.cpp',
  'malformed_manifest_test.cpp',
  'pipeline_test.cpp',
  'reader_test.cpp',
  'round_trip_test.cpp',
)
suites += {'checkpoint': [sources, schema_dep]}
