eigen_on_gpu = nvcc.process(
  'eigen_contractions.cu', '../variants/eigen_elementwise.cpp', '../variants/eigen_reductions.cpp',
  extra_args: ['-I' + meson.project_source_root() / 'benchmarks', '-DEIGEN_USE_GPU', '-DNDEBUG', '-w'],
)

executable('fuseflow-bench-cuda', 'main.cpp', 'fuseflow.cpp', '../harness/fixture.cpp', '../harness/workloads.cpp', eigen_on_gpu,
  include_directories: '..',
  dependencies: [fuseflow_prebuilt_dep, cuda_libraries],
  override_options: fast,
  build_by_default: false,
)

# The kernels of ../loops on a GPU. Each is checked against its plain loop.
races_on_gpu = static_library('races_on_gpu',
  '../loops/main.cpp', '../loops/algebra.cpp', '../loops/images.cpp', '../loops/signals.cpp', '../loops/simulation.cpp',
  include_directories: '..', cpp_args: '-DFUSEFLOW_RACES_ON_GPU', dependencies: fuseflow_prebuilt_dep, build_by_default: false)
executable('fuseflow-loops-cuda', link_whole: races_on_gpu, dependencies: [fuseflow_prebuilt_dep, devices_dep],
  build_by_default: false)
if is_variable('simulator_dep')
  executable('fuseflow-loops-simulated', link_whole: races_on_gpu, dependencies: [fuseflow_prebuilt_dep, simulator_dep],
    build_by_default: false)
endif
