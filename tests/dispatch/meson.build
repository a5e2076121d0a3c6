# `./dev test-dispatch` builds and runs these. Whether a call is inlined decides how its lanes are passed, so
# there is one for each level of optimisation.
foreach level : ['0', '2']
  executable('dispatch_O' + level, 'dispatch_test.cpp', cpp_args: '-DFUSEFLOW_DISPATCH',
    dependencies: [doctest_dep, fuseflow_dep], override_options: ['optimization=' + level], build_by_default: false)
endforeach
