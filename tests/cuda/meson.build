# The same tests run on simulated GPUs and on real ones, where they are skipped if there is none.
cuda_test_deps = [snippets_dep, catalog_dep, doctest_headers_dep, fuseflow_prebuilt_dep, xtensor_dep, cuda_headers,
  dependency('zlib')]

# In place of CUDA's libraries.
kernels = meson.project_build_root() / 'kernels'
simulator_dep = declare_dependency(
  link_whole: [devices, static_library('simulator', 'simulator/compiler.cpp', 'simulator/contexts.cpp', 'simulator/kernels.cpp',
    'simulator/libraries.cpp', 'simulator/memory.cpp', 'simulator/streams.cpp',
    cpp_args: [tests_dir, '-DFUSEFLOW_KERNELS_DIR="@0@"'.format(kernels)], include_directories: '..',
    dependencies: cuda_headers, override_options: fast)],
  dependencies: cpp.find_library('dl'),
)

on_any_gpu = static_library('on_any_gpu',
  'fuse_test.cpp', 'primitives_test.cpp', 'range_test.cpp', 'recorded_test.cpp', 'runtime_test.cpp', 'session_test.cpp',
  'stencils_test.cpp', '../session/property_test.cpp',
  include_directories: '../../examples', dependencies: cuda_test_deps, override_options: joined + ['optimization=0'])

executable('fuseflow-run-simulated', dependencies: [runner_dep, simulator_dep])

simulated = executable('simulated_tests', 'machine_test.cpp', 'simulator_test.cpp', 'sparse_test.cpp', 'traffic_test.cpp',
  link_whole: on_any_gpu, dependencies: cuda_test_deps + [doctest_dep, simulator_dep],
  override_options: joined + ['optimization=0'])

# Each leaves its kernels in a folder of its own, as NVRTC compiles those for different architectures.
files_by_folder = {'random': '*/property_test*,*/stencils_test*', 'primitives': '*/primitives_test*', 'faulty': '*/simulator_test*'}
others = '*/recorded_test*'
foreach folder, sources : files_by_folder
  others += ',' + sources
  test('simulated_' + folder, simulated, args: '--source-file=' + sources,
    env: {'FUSEFLOW_RANDOM_GRAPHS': '40', 'FUSEFLOW_KERNELS_DIR': kernels / folder}, suite: 'cuda', timeout: 1200)
endforeach
test('simulated', simulated, args: '--source-file-exclude=' + others, suite: 'cuda', timeout: 1200)
foreach name, words : {'second_gpu': '*second GPU*', 'no_pools': '*memory pools*'}
  test('simulated_' + name, simulated, args: ['--no-skip', '--test-case=alone' + words], suite: 'cuda')
endforeach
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
  link_whole: on_any_gpu, dependencies: cuda_test_deps + devices_dep)
test('gpu', real, env: {'FUSEFLOW_RANDOM_GRAPHS': '150'}, suite: 'cuda', timeout: 1200)

# A program that uses only the CPU gives the same results when nvcc compiles it.
test('tour_by_nvcc', executable('tour_by_nvcc', nvcc.process('../session/tour_test.cpp', extra_args: test_includes),
  dependencies: test_deps + cuda_libraries), suite: 'cuda')
