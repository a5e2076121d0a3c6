if get_option('tests')
  # Each example exits non-zero on a wrong result.
  foreach name : ['custom_kernel', 'custom_ops', 'diamond', 'fused_functions', 'lookup_by_name', 'measure', 'two_graphs']
    program = executable(name, name + '.cpp', dependencies: fuseflow_prebuilt_dep)
    test(name, program, suite: 'examples')
  endforeach

  test('small_stats', executable('small_stats', 'small_stats/main.cpp', cpp_args: ['-fno-exceptions', '-fno-rtti'],
    dependencies: fuseflow_prebuilt_dep), suite: 'examples')

  test('summaries', python, suite: 'examples', args: [files('summaries_test.py'),
    executable('summaries', 'summaries.cpp', dependencies: fuseflow_prebuilt_dep)])

  # From the headers alone and stripped, since its size is part of the test.
  dense_network = executable('dense_network', 'dense_network.cpp',
    dependencies: fuseflow_dep, link_args: '-s', override_options: fast)
  test('dense_network', dense_network, workdir: meson.current_source_dir(), suite: 'examples')
  if get_option('b_sanitize') == 'none' and get_option('optimization') not in ['0', 'g'] and not get_option('b_coverage')
    test('dense_network_size', python, suite: 'examples',
      args: ['-c', 'import os, sys; assert (size := os.path.getsize(sys.argv[1])) < 2e6, size', dense_network])
  endif

  if model_compiler.found()
    test('compiled_network', executable('compiled_network', 'compiled_network.cpp',
      compile_model.process('dense_network.pbtxt', extra_args: '--fetch=y'),
      cpp_args: ['-fno-exceptions', '-fno-rtti', '-DFUSEFLOW_DISPATCH'], dependencies: fuseflow_dep), suite: 'examples')
  endif

  # `./dev test-dispatch` builds and runs this.
  python_dep = dependency('python3', include_type: 'system', required: false)
  if python_dep.found() and cpp.has_header('pybind11/pybind11.h', dependencies: python_dep)
    shared_module('standardize', 'python_module/module.cpp', name_prefix: '', cpp_args: '-DFUSEFLOW_DISPATCH',
      gnu_symbol_visibility: 'hidden', dependencies: [fuseflow_dep, python_dep], build_by_default: false)
  endif

  zlib_dep = dependency('zlib', required: not meson.is_cross_build(), disabler: true)
  test('idx', executable('idx_tests', 'idx/idx_test.cpp',
    dependencies: [doctest_dep, zlib_dep]), suite: 'examples')
endif

if get_option('demo')
  executable('nearest-centroid', 'nearest_centroid/main.cpp', 'nearest_centroid/peers.cpp',
    dependencies: [fuseflow_prebuilt_dep, xtensor_simd_dep, dependency('zlib')])
  fashion_mnist = executable('fashion-mnist', 'fashion_mnist/main.cpp', cpp_args: has_mpi ? '-DFUSEFLOW_WITH_MPI' : [],
    dependencies: [fuseflow_prebuilt_dep, devices_dep, mpi_dep, dependency('zlib')], override_options: fast)
  if has_mpi and get_option('tests')
    test('distributed_training', python, suite: 'mpi', timeout: 900, is_parallel: false,
      args: [files('fashion_mnist/distributed_test.py'), fashion_mnist, mpirun.full_path(), on_loopback])
  endif
endif
