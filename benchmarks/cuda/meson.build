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
