golden_folder = '-DNESTBUF_GOLDEN_FOLDER="@0@"'.format(meson.current_source_dir())
sources = files('golden_test.cpp', 'notes_test.cpp', 'release_0_2_test.cpp')
suites += {'format': [sources, declare_dependency(compile_args: golden_folder)]}

# For `./dev arm`.
executable('write_samples', 'write_samples.cpp', dependencies: internal_dep, build_by_default: false)
