# But for the last, these use the headers alone.

has_avx2 = cpp.has_argument('-mavx2') and meson.can_run_host_binaries()
has_avx2 = has_avx2 and cpp.run('int main() { return !__builtin_cpu_supports("avx2"); }').returncode() == 0
flags_of = {'plugin': ['-ffast-math'] + (has_avx2 ? ['-mavx2', '-mfma'] : []), 'host': []}

halves = {}
separate_halves = []
foreach name, flags : flags_of
  halves += {name: static_library(name, name + '.cpp', cpp_args: flags, pic: true,
    gnu_symbol_visibility: 'hidden', dependencies: [fuseflow_dep, xtensor_dep], override_options: unoptimised)}
  separate_halves += static_library('separate_' + name, name + '.cpp', cpp_args: flags,
    dependencies: [fuseflow_prebuilt_dep, xtensor_dep], override_options: unoptimised)
endforeach

shared_plugin = shared_library('shared_plugin', link_whole: halves['plugin'], dependencies: fuseflow_dep)
foreach name, plugin : {'two_files': halves['plugin'], 'shared_library': shared_plugin}
  test(name, executable(name, link_whole: halves['host'], link_with: plugin, dependencies: fuseflow_dep),
    suite: 'embedding')
endforeach

test('plugin_first', executable('plugin_first', link_whole: [halves['plugin'], halves['host']], dependencies: fuseflow_dep),
  suite: 'embedding')

test('fast_math', executable('fast_math_tests', 'fast_math.cpp', cpp_args: '-ffast-math',
  dependencies: [doctest_dep, fuseflow_prebuilt_dep], override_options: ['optimization=2']), suite: 'embedding')

foreach name, flags : {'guest': ['-fno-exceptions', '-fno-rtti'], 'eigen_after': []}
  test(name, executable(name, name + '.cpp', cpp_args: flags, dependencies: fuseflow_dep, override_options: unoptimised),
    suite: 'embedding')
endforeach

test('separate_compilation',
  executable('separate_compilation', link_whole: separate_halves, dependencies: fuseflow_prebuilt_dep), suite: 'embedding')
