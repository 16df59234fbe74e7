codec_kernels = {'Baseline': []}
if host_machine.cpu_family() == 'x86_64'
  codec_kernels += {'Avx2': ['-mavx2', '-mbmi2']}
endif
# The pragma promises that planes do not overlap. Clang warns if a sanitizer keeps a loop scalar.
vectorize = ['-O3', '-fopenmp-simd'] + (cpp.get_id() == 'clang' ? ['-Wno-pass-failed'] : [])
foreach name, flags : codec_kernels
  layers += static_library(
    'nestbuf_codec_kernel_' + name.to_lower(),
    'kernel.cpp',
    cpp_args: flags + vectorize + ['-DNESTBUF_KERNEL=k' + name + 'CodecKernel'],
    kwargs: layer_defaults,
  )
endforeach

layers += static_library(
  'nestbuf_codec',
  'chunk_coder.cpp',
  'frames.cpp',
  'huffman_code.cpp',
  'literal_frame.cpp',
  'planes.cpp',
  'survey.cpp',
  dependencies: zstd,
  kwargs: layer_defaults,
)
