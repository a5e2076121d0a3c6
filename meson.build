project(
  'fuseflow',
  'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['cpp_std=c++20', 'warning_level=3', 'optimization=1', 'debug=false'],
)

cpp = meson.get_compiler('cpp')
fs = import('fs')
prefix = get_option('dependency_prefix')

if prefix == ''
  eigen_dep = dependency('eigen3', version: '>=3.4', include_type: 'system')
else
  eigen_dep = declare_dependency(compile_args: ['-isystem', prefix / 'include/eigen3'])
  cpp.has_header('Eigen/Core', dependencies: eigen_dep, required: true)
endif

fuseflow_dep = declare_dependency(
  include_directories: include_directories('include', is_system: meson.is_subproject()),
  dependencies: [eigen_dep, dependency('threads')],
)
meson.override_dependency('fuseflow', fuseflow_dep)

# What runs users' models is optimised even in a build that is made for quick compiles.
fast = get_option('optimization') == '1' ? ['optimization=2'] : []

# What is installed should be fast on any CPU. The project's own programs are built for the one at hand.
is_for_installing = not (meson.is_subproject() or get_option('tests') or get_option('demo') or get_option('benchmarks'))
dispatch = get_option('dispatch').enabled() or (get_option('dispatch').auto() and is_for_installing) ? ['-DFUSEFLOW_DISPATCH'] : []

# The planner and the loop nests, compiled once. Kernels are still compiled where they are used.
installs_library = get_option('prebuilt') and not meson.is_subproject()
separate_compilation = '-DFUSEFLOW_SEPARATE_COMPILATION'
fuseflow_library = static_library(
  'fuseflow',
  'src/fuseflow.cpp',
  cpp_args: [separate_compilation, dispatch],
  dependencies: fuseflow_dep,
  override_options: fast,
  build_by_default: installs_library,
  install: installs_library,
)
fuseflow_prebuilt_dep = declare_dependency(
  compile_args: separate_compilation,
  link_with: fuseflow_library,
  dependencies: fuseflow_dep,
)
meson.override_dependency('fuseflow-prebuilt', fuseflow_prebuilt_dep)

# For a program that includes <fuseflow/cuda.hpp>.
cuda_libraries = dependency('cuda', modules: ['cudart', 'nvrtc', 'cublas', 'cudnn'], include_type: 'system',
  required: get_option('cuda'))
has_cuda = cuda_libraries.found()
if has_cuda
  meson.override_dependency('fuseflow-cuda', declare_dependency(dependencies: [fuseflow_dep, cuda_libraries]))
endif

# For a program that includes <fuseflow/dist.hpp>. It uses only MPI's C interface.
mpi_dep = dependency('mpi', language: 'cpp', include_type: 'system', required: get_option('mpi'))
has_mpi = mpi_dep.found()
if has_mpi
  mpi_dep = declare_dependency(compile_args: ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX'], dependencies: mpi_dep)
  meson.override_dependency('fuseflow-mpi', declare_dependency(dependencies: [fuseflow_dep, mpi_dep]))
endif

# What gives a program GPUs, if the build has them.
devices_dep = declare_dependency()
if has_cuda and not meson.is_subproject()
  cuda_headers = cuda_libraries.partial_dependency(compile_args: true, includes: true)
  devices = static_library('devices', 'src/cuda.cpp', dependencies: [fuseflow_prebuilt_dep, cuda_headers], override_options: fast)
  devices_dep = declare_dependency(link_whole: devices, dependencies: cuda_libraries)

  # Not Meson's CUDA language, which does not rebuild a file when a header changes. 20012 is about Eigen's code.
  eigen_folder = prefix == '' ? eigen_dep.get_variable(pkgconfig: 'prefix') / 'include/eigen3' : prefix / 'include/eigen3'
  nvcc = generator(
    find_program('nvcc'),
    arguments: ['-x', 'cu', '-std=c++20', '-arch=' + get_option('nvcc_arch'), '-O1', '--expt-relaxed-constexpr',
      '-diag-suppress=20012', '-Xcompiler=-fPIC', separate_compilation, '-I' + meson.project_source_root() / 'include',
      '-isystem', eigen_folder, '@EXTRA_ARGS@', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
    output: '@BASENAME@.nvcc.o',
    depfile: '@BASENAME@.nvcc.d',
  )
endif

needs_runner = get_option('tests') or get_option('benchmarks')
runner_wanted = meson.is_subproject() or not needs_runner ? get_option('runner') : true
has_runner = false
if not meson.is_subproject() or get_option('runner').enabled()
  has_runner = cpp.has_header('protozero/pbf_reader.hpp', required: runner_wanted) and cpp.has_header('cxxopts.hpp', required: runner_wanted)
endif
if has_runner
  subdir('tools/run')
  # Here, so that `ninja fuseflow-run` builds it.
  fuseflow_run = executable('fuseflow-run', dependencies: [runner_dep, devices_dep],
    build_by_default: not meson.is_subproject(), install: not meson.is_subproject())
endif

# `compile_model.process('name.pb', extra_args: '--fetch=y')` makes name.hpp. See docs/compiled-models.md.
if get_option('model_compiler') != ''
  model_compiler = find_program(get_option('model_compiler'), native: true)
elif has_runner and not meson.is_cross_build()
  model_compiler = fuseflow_run
else
  model_compiler = find_program('fuseflow-run', native: true, required: false)
endif
if model_compiler.found()
  compile_model = generator(model_compiler, output: '@BASENAME@.hpp', depfile: '@BASENAME@.hpp.d',
    arguments: ['@INPUT@', '--compile', '@OUTPUT@', '--depfile', '@DEPFILE@', '@EXTRA_ARGS@'])
endif

if meson.is_subproject()
  subdir_done()
endif

subdir('packaging')

if has_mpi
  mpirun = find_program('mpirun')
  # Open MPI on one machine, through shared memory and loopback alone, with any number of ranks and as any user.
  on_loopback = ['--allow-run-as-root', '--oversubscribe', '--bind-to', 'none', '--mca', 'pml', 'ob1',
    '--mca', 'btl', 'self,vader', '--mca', 'oob_tcp_if_include', 'lo', '--mca', 'plm', 'isolated']
  program = executable('fuseflow-bench-mpi', 'benchmarks/mpi/main.cpp',
    dependencies: [fuseflow_prebuilt_dep, mpi_dep], build_by_default: false)
  run_target('bench-mpi', command: [mpirun, on_loopback, '-n', '2', program])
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
if has_cuda
  subdir('benchmarks/cuda')
endif
