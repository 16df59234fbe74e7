suites += {
  'interop': [
    files(
      'checked_files_test.cpp',
      'command_convert_test.cpp',
      'command_diff_test.cpp',
      'command_inspect_test.cpp',
      'command_log_test.cpp',
      'command_stats_test.cpp',
      'json_export_test.cpp',
      'json_import_test.cpp',
      'open_test.cpp',
      'own_storage_test.cpp',
      'safetensors_test.cpp',
      'shards_replace_test.cpp',
      'shards_test.cpp',
    ),
    command_dep,
  ],
}
