program = executable('mpi_tests',
  'main.cpp', 'collectives_test.cpp', 'data_parallel_test.cpp', 'faults_test.cpp', 'placement_test.cpp',
  has_cuda ? 'gpu_test.cpp' : [],
  dependencies: [snippets_dep, catalog_dep, doctest_headers_dep, fuseflow_prebuilt_dep, mpi_dep, has_cuda ? simulator_dep : []],
  override_options: joined)

foreach ranks : ['2', '3', '4']
  test('ranks_' + ranks, mpirun, args: on_loopback + ['-n', ranks, program], suite: 'mpi', timeout: 300, is_parallel: false)
endforeach

endings = executable('mpi_endings', 'endings.cpp', dependencies: [fuseflow_prebuilt_dep, mpi_dep],
  override_options: ['optimization=0'])
test('endings', python, args: [files('endings_test.py'), endings, mpirun.full_path()] + on_loopback,
  suite: 'mpi', timeout: 600, is_parallel: false)

# It takes about 16 GB.
test('large', mpirun, args: on_loopback + ['-n', '2', program, '--no-skip', '--test-case=tensors past*'],
  suite: 'mpi', timeout: 600, is_parallel: false)
