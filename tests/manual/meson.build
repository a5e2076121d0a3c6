# The README's program is run by tests/packaging.
executable('readme', 'readme.cpp', dependencies: [snippets_dep, fuseflow_prebuilt_dep], build_by_default: false)

program = executable('manual_tests', 'files_test.cpp', 'fuse_test.cpp', 'graph_test.cpp',
  dependencies: [snippets_dep, catalog_dep, dependency('openmp', required: false)] + test_deps,
  override_options: ['optimization=0'])
test('manual', program, timeout: 300)
