subdir('support')
test_dep = declare_dependency(
  include_directories: include_directories('.'),
  link_with: test_support,
  dependencies: [internal_dep, gtest, gmock],
)

# Each folder is one test program: it adds `name: [sources, dependencies]` to `suites`.
suites = {}
subdir('core')
subdir('nest')
subdir('hash')
subdir('cache')
subdir('codec')
subdir('checkpoint')
subdir('manager')
subdir('format')
subdir('faults')
subdir('restore')
subdir('message')
subdir('interop')
subdir('interface')
subdir('docs')

foreach name, suite : suites
  program = executable(
    name + '_test',
    suite[0],
    dependencies: [test_dep, suite[1]],
    # Test code takes far longer to optimize than to run.
    override_options: ['optimization=0'],
  )
  test(name, program, protocol: 'gtest', timeout: 600)
endforeach
