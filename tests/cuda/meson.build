# The same tests run on simulated GPUs and on real ones, where they are skipped if there is none.
cuda_test_deps = [snippets_dep, catalog_dep, doctest_headers_dep, fuseflow_prebuilt_dep, xtensor_dep, dependency('zlib')]

on_any_gpu = static_library('on_any_gpu',
  'fuse_test.cpp', 'range_test.cpp', 'recorded_test.cpp', 'session_test.cpp', '../session/property_test.cpp',
  include_directories: '../../examples', dependencies: cuda_test_deps, override_options: joined)

executable('fuseflow-run-simulated', dependencies: [runner_dep, simulator_dep])

simulated = executable('simulated_tests', 'sparse_test.cpp', 'traffic_test.cpp', link_whole: on_any_gpu,
  dependencies: cuda_test_deps + [doctest_dep, simulator_dep])
test('simulated', simulated, args: '--source-file-exclude=*recorded_test*', env: {'FUSEFLOW_RANDOM_GRAPHS': '60'},
  suite: 'cuda', timeout: 1200)
foreach shard : ['0', '1']
  test('simulated_ops_' + shard, simulated, args: '--source-file=*recorded_test*', env: {'FUSEFLOW_SHARD': shard + '/2'},
    suite: 'cuda', timeout: 1200)
endforeach

test('kit', python, args: files('kit_test.py'), suite: 'cuda', timeout: 120)

executable('nvrtc_check', 'nvrtc_check.cpp', dependencies: [fuseflow_prebuilt_dep, cuda_libraries])

# It has a main of its own, as the thread-local storage of CUDA's libraries does not fit in a small stack.
test('no_gpu', executable('no_gpu_tests', 'no_gpu_test.cpp', cpp_args: '-DDOCTEST_CONFIG_IMPLEMENT_WITH_MAIN',
    dependencies: [doctest_headers_dep, fuseflow_prebuilt_dep, cuda_libraries]),
  env: {'CUDA_VISIBLE_DEVICES': ''}, suite: 'cuda')

test_includes = ['-I' + meson.project_source_root() / 'tests', '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS']
real = executable('gpu_tests', 'main.cpp', 'hardware_test.cpp', nvcc.process('eigen_device_test.cu', extra_args: test_includes),
  link_whole: on_any_gpu, dependencies: cuda_test_deps + cuda_libraries)
test('gpu', real, env: {'FUSEFLOW_RANDOM_GRAPHS': '150'}, suite: 'cuda', timeout: 1200)

# A program that uses only the CPU gives the same results when nvcc compiles it.
test('tour_by_nvcc', executable('tour_by_nvcc', nvcc.process('../session/tour_test.cpp', extra_args: test_includes),
  dependencies: test_deps + cuda_libraries), suite: 'cuda')
