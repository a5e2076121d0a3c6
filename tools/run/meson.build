# all_ops.cpp is compiled once for each part of all_ops.hpp, whose first parts hold the floating-point kernels.
part_count = 9
float_parts = 4
all_ops_parts = []
foreach part : range(part_count)
  all_ops_parts += static_library('all_ops_@0@'.format(part), 'all_ops.cpp',
    cpp_args: '-DFUSEFLOW_PART=@0@'.format(part),
    dependencies: fuseflow_prebuilt_dep,
    override_options: strict + (part < float_parts ? fast : []),
    build_by_default: false,
  )
endforeach

all_ops_dep = declare_dependency(include_directories: '.', link_with: all_ops_parts, dependencies: fuseflow_prebuilt_dep)
run_sources = files('command.cpp', 'main.cpp')
