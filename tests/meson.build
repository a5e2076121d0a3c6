# One executable a layer. The word 'shape' under 'core' stands for core/shape_test.cpp.
layers = {
  'core': ['array', 'print', 'slice'],
  'kernel': ['convolution', 'decompose', 'environment', 'half', 'integer', 'math', 'matmul', 'rows', 'thread_pool'],
  'fuse': ['calls', 'complex', 'destinations', 'fixed', 'folds', 'grad', 'layouts', 'lookups', 'pipeline', 'records', 'scalars', 'scan', 'slices', 'small', 'stages', 'stateless', 'steps', 'tailored', 'while_each', 'zones'],
  'ops': ['array', 'bits', 'elementwise', 'half', 'linalg', 'range', 'reduce'],
  'tables': ['array', 'linalg', 'nn'],
  'graph': ['graph', 'names', 'tensor', 'variable'],
  'plan': ['compose', 'hints', 'passes', 'schedule', 'variables'],
  'session': ['callable', 'locks', 'measure', 'plan_cache', 'process', 'property', 'scalars', 'session', 'tour'],
  'flow': ['flow', 'lists', 'while_body', 'variables'],
  'catalog': ['array', 'attention', 'custom', 'einsum', 'extremes', 'failures', 'images', 'math', 'networks', 'nn', 'recorded', 'sequences', 'tables',
    'text'],
  'io': ['fidelity', 'graph_def', 'npy'],
  'grad': ['differences', 'flow', 'gradients', 'parts', 'rewired'],
  'train': ['checkpoint', 'layouts', 'models', 'optimizers', 'saved_model', 'savers', 'sparse'],
  'watch': ['debug', 'names', 'summary'],
  'accuracy': ['ulps'],
  'interop': ['dlpack', 'eigen', 'lazy_array', 'lazy_tensor', 'lazy_xtensor', 'lifetimes', 'xtensor'],
}

# Files of support/ that every layer links, without '.cpp'.
support = ['allocations']

python = find_program('python3')
cpp.has_header('doctest/doctest.h', required: true)

doctest_dep = declare_dependency(
  include_directories: '.',
  compile_args: ['-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS', '-DDOCTEST_CONFIG_VOID_CAST_EXPRESSIONS'],
  link_with: static_library('doctest_main', 'main.cpp', dependencies: dependency('threads'),
    cpp_args: get_option('b_sanitize') == 'none' ? [] : '-DFUSEFLOW_SANITIZED', override_options: ['optimization=0']),
)

# A program's files instantiate mostly the same templates, so they are compiled as one.
joined = ['unity=on', 'unity_size=16']

# The other layers mostly build graphs, or have many tiny kernels: optimising them takes longer than it saves.
optimised_layers = ['core', 'kernel', 'fuse', 'ops', 'session', 'accuracy']
unoptimised = ['optimization=0']

test_deps = [doctest_dep, fuseflow_prebuilt_dep, xtensor_dep]
support_libraries = []
foreach name : support
  support_libraries += static_library(name, 'support' / name + '.cpp',
    dependencies: test_deps)
endforeach

# For the layers that import graphs.
tests_dir = '-DFUSEFLOW_TESTS_DIR="@0@"'.format(meson.current_source_dir())
files_dep = declare_dependency(
  compile_args: tests_dir,
  link_with: static_library('files', 'support/files.cpp', cpp_args: tests_dir,
    dependencies: fuseflow_prebuilt_dep),
)
catalog_dep = declare_dependency(
  dependencies: [files_dep, all_ops_dep],
  link_with: static_library('catalog', 'support/catalog.cpp',
    dependencies: test_deps + all_ops_dep),
)

# `./dev test GatheringOps` builds this, with that family in place of all the ops.
executable('family_tests',
  custom_target('family', output: 'family.cpp', build_always_stale: true,
    command: [python, files('family/generate.py'), '@OUTPUT@']),
  link_whole: static_library('family_cases', 'family/cases.cpp', 'support/catalog.cpp', 'support/differences.cpp',
    cpp_args: '-DFUSEFLOW_ONE_FAMILY', dependencies: test_deps, override_options: joined + unoptimised,
    build_by_default: false),
  dependencies: [files_dep] + test_deps, override_options: unoptimised, build_by_default: false)

foreach layer, topics : layers
  layer_deps = layer in ['flow', 'catalog', 'io', 'grad', 'train', 'watch'] ? [catalog_dep] : []
  sources = layer == 'grad' ? files('support/differences.cpp') : []
  foreach topic : topics
    sources += files(layer / topic + '_test.cpp')
  endforeach
  if sources.length() > 0
    options = layer in optimised_layers ? joined : joined + unoptimised
    # link_whole, so that a support file may replace operator new.
    program = executable(layer + '_tests', sources,
      dependencies: layer_deps + test_deps, link_whole: support_libraries,
      override_options: layer == 'interop' ? unoptimised : options)
    test(layer, program, timeout: 300)
  endif
endforeach

# Whether a dangling reference shows depends on the optimisation.
if get_option('b_sanitize').contains('address')
  foreach level : ['0', '2']
    test('lifetimes_O' + level, executable('lifetimes_O' + level + '_tests', 'interop/lifetimes_test.cpp',
      dependencies: test_deps, override_options: ['optimization=' + level]))
  endforeach
endif

program = executable('mdspan_tests', 'interop/mdspan_test.cpp', cpp_args: '-std=c++23', dependencies: test_deps,
  build_by_default: false)
if cpp.compiles('#include <mdspan>', args: '-std=c++23', name: 'std::mdspan')
  test('mdspan', program)
endif

# `./dev conformance` runs this, as its files are not part of the project.
if cpp.has_header('nlohmann/json.hpp')
  executable('formats_tests', 'formats/formats_test.cpp',
    dependencies: [catalog_dep] + test_deps, override_options: unoptimised, build_by_default: false)
endif

# Only g++ flattens a kernel all the way down; clang keeps the last word on Eigen's own functions.
if cpp.get_id() == 'gcc'
  long_formulas = static_library('long_formulas', 'kernel/long_formulas.cpp',
    dependencies: fuseflow_dep, override_options: ['optimization=2'])
  test('inlining', python, args: [files('inlining.py'), long_formulas])
endif

test('tools', python, args: [files('tools_test.py'), meson.project_build_root()], timeout: 120)

test('runner', python, args: [files('runner_test.py'), fuseflow_run], timeout: 120)

# For `#include "manual/<page>/<heading>.inc"`. Reading a page makes Meson do this again when it changes.
pages = run_command(python, files('../tools/snippets.py'), meson.project_build_root() / 'snippets/manual', check: true)
foreach page : pages.stdout().strip().split('\n')
  fs.read(page)
endforeach
snippets_dep = declare_dependency(compile_args: ['-Isnippets', '-Wno-unused'])

subdir('compile_budget')
subdir('dispatch')
subdir('embedding')
subdir('fuzz')
subdir('manual')

model_headers = []
if model_compiler.found()
  subdir('compiled')
  test('compiled', executable('compiled_tests', 'compiled/model_test.cpp', 'compiled/other_file.cpp', model_headers,
    cpp_args: tests_dir, dependencies: [snippets_dep] + test_deps, link_whole: support_libraries), timeout: 300)
endif

test('compile_fail', python, depends: model_headers,
  args: [files('compile_fail.py'), meson.project_build_root(), meson.current_source_dir() / 'compile_fail'],
  timeout: 900, priority: 1)

# For programs with a main of their own.
doctest_headers_dep = doctest_dep.partial_dependency(includes: true, compile_args: true)

if has_cuda
  subdir('cuda')
endif
if has_mpi
  subdir('mpi')
endif
