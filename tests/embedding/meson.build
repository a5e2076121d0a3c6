# These use the headers alone, as a program that has not heard of the prebuilt library does.
unoptimised = strict + ['optimization=0']

has_avx2 = cpp.has_argument('-mavx2') and meson.can_run_host_binaries()
has_avx2 = has_avx2 and cpp.run('int main() { return !__builtin_cpu_supports("avx2"); }').returncode() == 0

halves = {}
foreach name, arguments : {'plugin': has_avx2 ? ['-mavx2'] : [], 'host': []}
  halves += {name: static_library(name, name + '.cpp', cpp_args: arguments, pic: true,
    gnu_symbol_visibility: 'hidden', dependencies: [fuseflow_dep, xtensor_dep], override_options: unoptimised)}
endforeach

shared_plugin = shared_library('shared_plugin', link_whole: halves['plugin'], dependencies: fuseflow_dep)
foreach name, plugin : {'two_files': halves['plugin'], 'shared_library': shared_plugin}
  test(name, executable(name, link_whole: halves['host'], link_with: plugin, dependencies: fuseflow_dep),
    suite: 'embedding')
endforeach

test('guest', executable('guest', 'guest.cpp', cpp_args: ['-fno-exceptions', '-fno-rtti'],
  dependencies: fuseflow_dep, override_options: unoptimised), suite: 'embedding')
