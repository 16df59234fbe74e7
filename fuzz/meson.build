# libFuzzer sees only the targets' own code, unless the library is built with the same flag.
fuzz_dep = declare_dependency(
  compile_args: get_option('fuzzers') ? ['-fsanitize=fuzzer-no-link'] : [],
  include_directories: include_directories('../tests'),
  dependencies: internal_dep,
)
# Replaying the seeds takes less time than optimizing for it.
fuzz_options = get_option('fuzzers') ? [] : ['optimization=0']
fuzz_support = static_library(
  'fuzz_support',
  ['exercise.cpp', 'mutate.cpp'] + (get_option('fuzzers') ? [] : ['replay.cpp']),
  dependencies: fuzz_dep,
  override_options: fuzz_options,
)
write_seeds = executable(
  'write_seeds',
  'write_seeds.cpp',
  dependencies: fuzz_dep,
  override_options: ['optimization=0'],
)

foreach name : [
  'chunk',
  'descriptor',
  'file',
  'index',
  'json',
  'message',
  'path',
  'round_trip',
  'safetensors',
  'schema',
  'stream',
]
  program = executable(
    'fuzz_' + name,
    name + '.cpp',
    dependencies: fuzz_dep,
    link_with: fuzz_support,
    link_args: get_option('fuzzers') ? ['-fsanitize=fuzzer'] : [],
    override_options: fuzz_options,
  )
  test('fuzz_' + name, find_program('smoke.sh'), args: [write_seeds, program, name], timeout: 600)
endforeach
