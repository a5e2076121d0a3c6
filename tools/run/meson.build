# Models spend their time in these kernels, so they are always optimised.
hot_ops = static_library('hot_ops', 'ops/real_math.cpp', 'ops/real_networks.cpp',
  dependencies: fuseflow_prebuilt_dep,
  override_options: fast,
  build_by_default: false,
)
other_ops = static_library('other_ops',
  'ops/real_arrays.cpp', 'ops/linalg.cpp', 'ops/casts.cpp', 'ops/index_types.cpp',
  'ops/narrow_integers.cpp', 'ops/wide_unsigned.cpp', 'ops/complex_and_bytes.cpp',
  dependencies: fuseflow_prebuilt_dep,
  build_by_default: false,
)

all_ops_dep = declare_dependency(
  include_directories: '.',
  link_with: [hot_ops, other_ops],
  dependencies: fuseflow_prebuilt_dep,
)
run_sources = files('command.cpp', 'main.cpp')
