# For the shared workloads, as "support/workloads.hpp".
bench_dep = declare_dependency(
  include_directories: include_directories('.', '../tests'),
  dependencies: [internal_dep, google_benchmark],
)

# The peer, bare XXH3, gets the best that this processor has.
bare_xxh3 = static_library(
  'bare_xxh3',
  'bare_xxh3.cpp',
  cpp_args: cpp.get_supported_arguments('-march=native', '-w'),
  dependencies: xxhash,
)
executable('core_bench', 'core_bench.cpp', link_with: bare_xxh3, dependencies: bench_dep)
executable('bodies_bench', 'bodies.cpp', cpp_args: '-DNDEBUG', dependencies: bench_dep)
executable('scaling_bench', 'scaling.cpp', dependencies: [bench_dep, command_dep])
executable(
  'structures_bench',
  'structures/flexbuffers.cpp',
  'structures/json.cpp',
  'structures/main.cpp',
  'structures/msgpack.cpp',
  'structures/nestbuf.cpp',
  # The peers are headers, and would otherwise be measured with their assertions on.
  cpp_args: ['-DNDEBUG', '-DMSGPACK_NO_BOOST'],
  dependencies: [bench_dep, json, cpp.find_library('flatbuffers')],
)
executable(
  'messages_bench',
  'messages/main.cpp',
  '../tests/support/allocations.cpp',
  custom_target(
    'observation_header',
    input: 'messages/observation.fbs',
    output: 'observation_generated.h',
    command: [flatc, '--cpp', '-o', '@OUTDIR@', '@INPUT@'],
  ),
  cpp_args: '-DNDEBUG',
  include_directories: include_directories('.', is_system: true),
  link_with: bare_xxh3,
  dependencies: [bench_dep, flatbuffers],
)
