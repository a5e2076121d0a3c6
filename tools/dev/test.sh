# shellcheck shell=bash
# The tests that run on this machine's CPU, with its own compiler.

run_test() {
  local folder name targets=()
  if [[ ${1:-} == --optimized ]]; then
    configure_plain
    shift
  else
    configure_quick
  fi
  if [[ $# == 1 && $1 == *Ops ]]; then
    FUSEFLOW_FAMILY=$1 build "$folder" tests/family_tests
    "$folder/tests/family_tests"
    return
  fi
  # Layers that are named are built alone. Other tests may need anything.
  for name; do
    if compgen -G "tests/$name/*_test.cpp" >/dev/null; then targets+=("tests/${name}_tests"); else targets+=(all); fi
  done
  if ! build "$folder" "${targets[@]}"; then
    printf 'The tests did not build.\n0 passed, 1 failed\n'
    return 1
  fi
  # count_tests.py gives the verdict from the log, so an old log must not survive.
  rm -f "$folder/meson-logs/testlog.json"
  meson test -C "$folder" --no-rebuild --print-errorlogs "$@" || [[ -s $folder/meson-logs/testlog.json ]]
  python3 -m tools.count_tests "$folder"
}

run_test_install() {
  need_toolchain git cmake
  FUSEFLOW_INSTALL=${1:-} CMAKE_CXX_COMPILER_LAUNCHER=ccache python3 tests/packaging/packaging_test.py
}

run_accuracy() {
  need_toolchain doctest-dev
  need_newest
  python3 tools/accuracy.py "$(pkg-config --variable=prefix eigen3)" .cache/newest
}
