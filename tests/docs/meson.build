# Written while configuring, so that it exists when clang-tidy runs. Editing a page renews it.
pages = run_command(
  'sh', '-c', 'cd "$0" && ls ../../README.md ../../docs/*.md ../../docs/start/*.md',
  meson.current_source_dir(),
  check: true,
)
samples = configure_file(
  input: pages.stdout().split(),
  output: 'samples.cpp',
  command: [find_program('generate.py'), '@OUTPUT@', '@INPUT@'],
)
suites += {'docs': [samples, []]}
