test(
  'example_train',
  executable('train', 'train.cpp', dependencies: nestbuf_dep),
  args: meson.current_build_dir() / 'train.nestbuf',
)

subdir('cache')
subdir('messages')
subdir('restore')
subdir('simulation')
