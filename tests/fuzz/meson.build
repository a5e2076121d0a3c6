# With -Dfuzz=true these are libFuzzer's programs, which `./dev fuzz` runs.
fuzzer_dep = declare_dependency()
if get_option('fuzz')
  fuzzer_dep = declare_dependency(compile_args: '-DFUSEFLOW_LIBFUZZER', link_args: '-fsanitize=fuzzer')
endif

foreach name, needs : {'npy': [], 'checkpoint': [files_dep], 'text': [files_dep, all_ops_dep],
  'graph_def': [files_dep, all_ops_dep]}
  program = executable('fuzz_' + name, name + '.cpp', 'main.cpp', include_directories: '..',
    dependencies: needs + [fuzzer_dep, fuseflow_prebuilt_dep])
  if not get_option('fuzz')
    test('fuzz_' + name, program, suite: 'fuzz', timeout: 300)
  endif
endforeach
if not get_option('fuzz')
  test('fuzz_graph_text', program, env: {'FUSEFLOW_FUZZ_TEXT': 'yes'}, suite: 'fuzz', timeout: 300)
endif
