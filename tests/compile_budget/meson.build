# The budgets are for one compiler, as the sizes of code differ between them.
is_gcc_12 = cpp.get_id() == 'gcc' and cpp.version().startswith('12.')
if not is_gcc_12 or host_machine.cpu_family() != 'x86_64' or get_option('b_sanitize') != 'none'
  subdir_done()
endif

programs = {
  'fuse': [files('../../benchmarks/compile_time/fuse.cpp'), fuseflow_dep],
  'session': [files('session.cpp'), fuseflow_dep],
  'prebuilt': [files('../../benchmarks/compile_time/session.cpp'), fuseflow_prebuilt_dep.partial_dependency(compile_args: true, includes: true)],
}
libraries = []
foreach name, program : programs
  libraries += static_library('minimal_' + name, program[0], dependencies: program[1], pic: false,
    override_options: ['optimization=2'])
endforeach

test('compile_budget', python, args: [files('budget_test.py'), meson.project_build_root(), fuseflow_library, libraries],
  timeout: 120)
