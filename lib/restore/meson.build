layers += static_library(
  'nestbuf_restore',
  'carry_out.cpp',
  'cast.cpp',
  'executor.cpp',
  'leaf_rule.cpp',
  'plan.cpp',
  'rename.cpp',
  'report.cpp',
  'restore.cpp',
  'sink.cpp',
  'static_rule.cpp',
  kwargs: layer_defaults,
)
