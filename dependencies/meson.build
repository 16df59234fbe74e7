# Finds all that the build needs, and names everything that is missing at once.

threads = dependency('threads')
flatc = find_program('flatc', required: false)
rapidjson = dependency('RapidJSON', version: '>=1.1', include_type: 'system', required: false)
cli11 = dependency('CLI11', version: '>=2.1', include_type: 'system', required: false)
xxhash = dependency('libxxhash', version: '>=0.8', required: false)
zstd = dependency('libzstd', version: '>=1.4', required: false)
# Not every distribution gives FlatBuffers a pkg-config file.
flatbuffers = dependency('flatbuffers', required: false)

# By the name of the Debian package.
found = {
  'pkgconf': find_program('pkg-config', 'pkgconf', required: false).found(),
  'flatbuffers-compiler': flatc.found(),
  'libflatbuffers-dev': cpp.has_header('flatbuffers/flatbuffers.h', dependencies: flatbuffers),
  'libxxhash-dev': xxhash.found(),
  'rapidjson-dev': rapidjson.found(),
  'libcli11-dev': cli11.found(),
  'libzstd-dev': zstd.found(),
}
if get_option('python')
  py = import('python').find_installation(pure: false)
  python_headers = py.dependency(required: false)
  found += {'python3-dev': python_headers.found()}
endif
# Only an independent parser for the tests, and a peer in the benchmarks.
if with_tests or get_option('benchmarks')
  json = dependency('nlohmann_json', version: '>=3.9', include_type: 'system', required: false)
  found += {'nlohmann-json3-dev': json.found()}
endif
if with_tests
  gtest = dependency('gtest', main: true, required: false)
  gmock = dependency('gmock', required: false)
  eigen = dependency('eigen3', version: '>=3.4', include_type: 'system', required: false)
  found += {'libgtest-dev': gtest.found(), 'libgmock-dev': gmock.found(), 'libeigen3-dev': eigen.found()}
endif
if get_option('benchmarks')
  google_benchmark = dependency('benchmark', required: false)
  found += {
    'libbenchmark-dev': google_benchmark.found(),
    'libcereal-dev': cpp.has_header('cereal/version.hpp'),
    'libmsgpack-cxx-dev': cpp.has_header('msgpack.hpp'),
  }
endif

missing = []
foreach package, is_there : found
  missing += is_there ? [] : [package]
endforeach
if missing.length() > 0
  error(
    'nestbuf lacks packages to build with. On Debian or Ubuntu, run: sudo apt-get install',
    ' '.join(missing),
  )
endif

# Both are used as headers only. That lets xxHash be compiled for each vector unit.
xxhash = xxhash.partial_dependency(compile_args: true)
flatbuffers = flatbuffers.partial_dependency(compile_args: true)
