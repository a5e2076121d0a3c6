benchmark_deps = [declare_dependency(include_directories: '.'), dependency('benchmark')]

# These include no fuseflow header, so a change to the library does not rebuild them.
harness_and_peers = static_library(
  'harness_and_peers',
  'harness/fixture.cpp',
  'harness/main.cpp',
  'harness/system.cpp',
  'harness/workloads.cpp',
  'variants/eigen_contractions.cpp',
  'variants/eigen_elementwise.cpp',
  'variants/eigen_reductions.cpp',
  'variants/xtensor.cpp',
  dependencies: benchmark_deps + [eigen_dep, xtensor_simd_dep],
)

# link_whole, because nothing refers to a variant: each registers itself.
executable(
  'fuseflow-bench',
  'variants/fuse_contractions.cpp',
  'variants/fuse_elementwise.cpp',
  'variants/fuse_reductions.cpp',
  'variants/session_contractions.cpp',
  'variants/session_elementwise.cpp',
  'variants/session_growth.cpp',
  'variants/session_overheads.cpp',
  'variants/session_reductions.cpp',
  link_whole: harness_and_peers,
  dependencies: benchmark_deps + [fuseflow_prebuilt_dep],
)

# What the driver's report says of this build. Eigen 5 is "world" 3, major 5.
eigen_version = []
foreach part : ['WORLD', 'MAJOR', 'MINOR', 'PATCH']
  eigen_version += cpp.get_define('EIGEN_@0@_VERSION'.format(part), prefix: '#include <Eigen/Core>', dependencies: eigen_dep)
endforeach
first = eigen_version[3] == '' ? 0 : 1
configure_file(
  input: 'build.json.in',
  output: 'build.json',
  configuration: {
    'compiler': cpp.get_id() + ' ' + cpp.version(),
    'flags': ' '.join(['-O' + get_option('optimization')] + get_option('cpp_args')),
    'eigen': '.'.join(eigen_version[first], eigen_version[first + 1], eigen_version[first + 2]),
  },
)

# Fused functions against plain loops. The loops are compiled again with -ffast-math, and the faster counts.
races = files('loops/algebra.cpp', 'loops/images.cpp', 'loops/signals.cpp', 'loops/simulation.cpp',
  'loops/sweep_index_maps.cpp', 'loops/sweep_maps.cpp', 'loops/sweep_reductions.cpp')
race_deps = [declare_dependency(include_directories: '.'), fuseflow_prebuilt_dep]
executable('fuseflow-loops', 'loops/main.cpp', races, dependencies: race_deps, build_by_default: false,
  link_whole: static_library('fast_math_loops', races, dependencies: race_deps, build_by_default: false,
    cpp_args: ['-ffast-math', '-DEigen=FastMathEigen']))
