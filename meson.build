project(
  'fuseflow',
  'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['cpp_std=c++20', 'warning_level=3', 'optimization=1', 'debug=false'],
)

cpp = meson.get_compiler('cpp')
prefix = get_option('dependency_prefix')

# A warning from a newer compiler must not break the build of a project that only uses us.
strict = meson.is_subproject() ? [] : ['werror=true']

if prefix == ''
  eigen_dep = dependency('eigen3', version: '>=3.4', include_type: 'system')
else
  eigen_dep = declare_dependency(compile_args: ['-isystem', prefix / 'include/eigen3'])
  cpp.has_header('Eigen/Core', dependencies: eigen_dep, required: true)
endif

fuseflow_dep = declare_dependency(
  include_directories: 'include',
  dependencies: [eigen_dep, dependency('threads')],
)
meson.override_dependency('fuseflow', fuseflow_dep)

# What runs users' models is optimised even in a build that is made for quick compiles.
fast = get_option('optimization') == '1' ? ['optimization=2'] : []

# The planner and the common kernels, compiled once. Its users must target the same instruction set.
separate_compilation = '-DFUSEFLOW_SEPARATE_COMPILATION'
fuseflow_library = static_library(
  'fuseflow',
  'src/fuseflow.cpp',
  cpp_args: separate_compilation,
  dependencies: fuseflow_dep,
  override_options: strict + fast,
  build_by_default: false,
)
fuseflow_prebuilt_dep = declare_dependency(
  compile_args: separate_compilation,
  link_with: fuseflow_library,
  dependencies: fuseflow_dep,
)
meson.override_dependency('fuseflow-prebuilt', fuseflow_prebuilt_dep)

if meson.is_subproject()
  subdir_done()
endif

has_protozero = cpp.has_header('protozero/pbf_reader.hpp', required: get_option('tests') or get_option('benchmarks'))
if has_protozero
  subdir('tools/run')
  # Here, so that `ninja fuseflow-run` builds it.
  fuseflow_run = executable('fuseflow-run', run_sources, dependencies: all_ops_dep, override_options: strict)
endif

if not (get_option('tests') or get_option('demo') or get_option('benchmarks'))
  subdir_done()
endif

# xtensor is the tests' independent reference and, with xsimd, a peer to time against.
xtensor_args = prefix == '' ? [] : ['-isystem', prefix / 'include']
if not cpp.has_header('xtensor/containers/xtensor.hpp', args: xtensor_args)
  cpp.has_header('xtensor/xtensor.hpp', args: xtensor_args, required: true)
  # xtensor 0.24's rebind_container is ambiguous under the template matching rules of clang 19.
  if cpp.get_id() == 'clang' and cpp.version().version_compare('>=19')
    xtensor_args += ['-fno-relaxed-template-template-args', '-Wno-deprecated-no-relaxed-template-template-args']
  endif
endif
xtensor_dep = declare_dependency(compile_args: xtensor_args)
xtensor_simd_dep = declare_dependency(compile_args: '-DXTENSOR_USE_XSIMD', dependencies: xtensor_dep)

if get_option('tests')
  subdir('tests')
endif
subdir('examples')
if get_option('benchmarks')
  subdir('benchmarks')
endif
