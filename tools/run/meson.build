# Unoptimised, a file spends much of its time on what it shares with the others, so they are joined in fours.
is_quick = get_option('quick') or get_option('optimization') == '0'
quick = ['optimization=0', 'unity=on', 'unity_size=4']

# Below -O2, g++ otherwise leaves AVX kernels without a vzeroupper, and each return to SSE code then stalls.
clean_returns = dispatch != [] and cpp.get_id() == 'gcc' ? ['-fexpensive-optimizations'] : []

# Models spend their time in these kernels, so they are optimised more than the rest.
hot_ops = static_library('hot_ops', 'ops/real_math.cpp', 'ops/real_networks.cpp',
  cpp_args: dispatch,
  dependencies: fuseflow_prebuilt_dep,
  override_options: is_quick ? quick : fast,
  build_by_default: false,
)
other_ops = static_library('other_ops',
  'ops/narrow_integers.cpp', 'ops/complex_and_strings.cpp', 'ops/linalg.cpp',
  'ops/real_arrays.cpp', 'ops/wide_integers.cpp', 'ops/casts.cpp',
  'ops/text_and_tables.cpp', 'ops/images_and_boxes.cpp',
  cpp_args: dispatch + clean_returns,
  dependencies: fuseflow_prebuilt_dep,
  override_options: is_quick ? quick : [],
  build_by_default: false,
)

all_ops_dep = declare_dependency(
  compile_args: dispatch,
  include_directories: '.',
  link_with: [hot_ops, other_ops],
  link_args: get_option('quick') ? cpp.get_supported_link_arguments('-fuse-ld=lld') : [],
  dependencies: fuseflow_prebuilt_dep,
)

# Which header defines each op, so that a compiled model includes only its own.
op_headers = custom_target('op_headers',
  command: [import('python').find_installation(), files('compile/op_headers.py'), meson.project_source_root() / 'include', '@OUTPUT@'],
  output: 'op_headers.inc',
  build_always_stale: true,
  build_by_default: false,
)

# All of the program but its devices. It instantiates some kernels too, and the linker prefers its copies.
runner_dep = declare_dependency(
  link_whole: static_library('runner', 'command.cpp', 'main.cpp', 'compile/compile.cpp', op_headers,
    dependencies: all_ops_dep, override_options: dispatch != [] ? fast : [], build_by_default: false),
  dependencies: all_ops_dep,
)
