kernels = {'Baseline': []}
if host_machine.cpu_family() == 'x86_64'
  # GCC 12 warns about the undefined vectors in its own AVX-512 header.
  quiet = cpp.get_id() == 'gcc' ? ['-Wno-uninitialized', '-Wno-maybe-uninitialized'] : []
  kernels += {'Avx2': ['-mavx2'], 'Avx512': ['-mavx512f'] + quiet}
endif
foreach name, flags : kernels
  layers += static_library(
    'nestbuf_kernel_' + name.to_lower(),
    'kernel.cpp',
    # Always optimized: a debug build should still handle real checkpoints.
    cpp_args: flags + ['-O3', '-DNESTBUF_KERNEL=k' + name + 'Kernel'],
    dependencies: xxhash,
    override_options: ['b_sanitize=none'],
    kwargs: layer_defaults,
  )
endforeach

layers += static_library(
  'nestbuf_hash',
  'aliases.cpp',
  'chunks.cpp',
  'content_digests.cpp',
  'equal.cpp',
  'hash.cpp',
  'hasher.cpp',
  'meaning.cpp',
  'structure_digest.cpp',
  kwargs: layer_defaults,
)
