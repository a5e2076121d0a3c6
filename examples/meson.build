if get_option('tests')
  # Each example exits non-zero on a wrong result.
  foreach name : ['diamond', 'fused_functions', 'lookup_by_name', 'measure', 'two_graphs']
    program = executable(name, name + '.cpp', dependencies: fuseflow_prebuilt_dep, override_options: strict)
    test(name, program, suite: 'examples')
  endforeach

  test('idx', executable('idx_tests', 'nearest_centroid/idx_test.cpp',
    dependencies: [doctest_dep, dependency('zlib')], override_options: strict), suite: 'examples')
endif

if get_option('demo')
  executable('nearest-centroid', 'nearest_centroid/main.cpp', 'nearest_centroid/peers.cpp',
    dependencies: [fuseflow_prebuilt_dep, xtensor_simd_dep, dependency('zlib')], override_options: strict)
endif
