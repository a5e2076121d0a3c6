# shellcheck shell=bash
# Other compilers, instruction sets and sanitizers.

gcc15=$PWD/.cache/gcc15/bin/g++

# configure_sanitized FOLDER SANITIZERS FLAGS [MESON_OPTION...]
configure_sanitized() {
  need_packages clang-19 libclang-rt-19-dev llvm-19
  # The tests replace operator new, which TSan's runtime allows only as a shared library.
  local shared_runtime
  shared_runtime="-shared-libsan -Wl,-rpath,$(dirname "$(clang++-19 -print-file-name="libclang_rt.tsan-$(uname -m).so")")"
  CXX=clang++-19 configure "$1" -Db_lundef=false -Db_sanitize="$2" "${@:4}" \
    -Dcpp_args="$3 -gline-tables-only -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS" \
    -Dcpp_link_args="$([[ $2 == thread ]] && echo "$shared_runtime")"
}

# configure_for PLATFORM: leaves its folder in $folder, and the layers that CI tests on it in $layers.
configure_for() {
  need_test_toolchain
  folder=build-$1
  case $1 in
    native)
      folder=$(build_folder native) layers=(kernel fuse accuracy)
      [[ ${CXX:-} ]] || need_gcc15
      CXX=${CXX:-$gcc15} configure "$folder" -Doptimization=2 -Dcpp_args=-march=native
      ;;
    gcc15)
      layers=(family)
      export FUSEFLOW_FAMILY=AllOps
      need_gcc15
      CXX=$gcc15 configure "$folder" -Doptimization=0
      ;;
    libcxx)
      layers=(core mdspan)
      need_packages clang-19 libc++-19-dev libc++abi-19-dev
      CXX='clang++-19 -stdlib=libc++' configure "$folder" -Doptimization=0
      ;;
    asan)
      layers=(core session interop lifetimes_O{0,2})
      need_newest
      # Optimising code with this many checks takes longer than running it does.
      configure_sanitized "$folder" address,undefined -march=x86-64-v3 "$newest" -Doptimization=0
      ;;
    tsan)
      layers=(session)
      configure_sanitized "$folder" thread -march=native -Doptimization=g
      ;;
    neon)
      local runner
      layers=(kernel accuracy compiled)
      need_runner
      need_packages g++-aarch64-linux-gnu qemu-user
      need_newest
      configure "$folder" --cross-file tests/aarch64.ini "$newest" -Dmodel_compiler="$runner"
      ;;
    *) die "the platforms are native, gcc15, libcxx, asan, tsan and neon, not $1" ;;
  esac
}

run_test_on() {
  local folder layers
  configure_for "${1:?needs a platform}"
  if [[ ${2:-} == all ]]; then
    mapfile -t layers < <(ninja -C "$folder" -t targets all | sed -nE 's,^tests/(\w+)_tests:.*,\1,p' | grep -vxE 'formats|family')
  elif (($# > 1)); then
    layers=("${@:2}")
  fi
  if [[ $* == [at]san ]]; then export FUSEFLOW_RANDOM_GRAPHS=${FUSEFLOW_RANDOM_GRAPHS:-100}; fi
  local targets=("${layers[@]/#/tests/}")
  targets=("${targets[@]/%/_tests}")
  build "$folder" "${targets[@]}"
  if [[ ${layers[*]} == family ]]; then
    "$folder/${targets[0]}"
  else
    meson test -C "$folder" --no-rebuild --print-errorlogs --timeout-multiplier 5 "${layers[@]}"
  fi
  if [[ $1 == gcc15 && $(uname -m) == x86_64 ]]; then python3 tests/shared_code.py "${targets[@]/#/$folder/}"; fi
}

# Dispatched kernels, here and on emulated CPUs without AVX-512 and without AVX, and the Python module.
run_test_dispatch() {
  local compiler folder level levels program
  [[ $(uname -m) == x86_64 ]] || return 0
  need_test_toolchain clang-19 qemu-user pybind11-dev python3-dev python3-numpy
  for compiler in g++ clang++-19; do
    folder=build-dispatch-$compiler levels=(0 2)
    CXX=$compiler configure "$folder"
    build "$folder" "${levels[@]/#/tests/dispatch/dispatch_O}"
    for level in "${levels[@]}"; do
      program=("$folder/tests/dispatch/dispatch_O$level" --order-by=file --minimal)
      "${program[@]}"
      FUSEFLOW_INSTRUCTION_SET=baseline FUSEFLOW_EXPECTED_SET=SSE2 "${program[@]}"
      FUSEFLOW_EXPECTED_SET=SSE2 qemu-x86_64 -cpu Nehalem "${program[@]}"
      FUSEFLOW_EXPECTED_SET=AVX2 qemu-x86_64 -cpu max,-avx512f "${program[@]}"
    done
    python3 tests/dispatch/prefetches.py "$folder/tests/dispatch/dispatch_O2"
  done
  build "$folder" examples/standardize.so
  PYTHONPATH=$folder/examples /usr/bin/python3 examples/python_module/module_test.py
}

run_fuzz() {
  local minutes=${1:-15}
  need_test_toolchain
  need_newest
  configure_sanitized build-fuzz address,undefined '-march=x86-64-v3 -fsanitize=fuzzer-no-link' "$newest" -Dfuzz=true \
    -Doptimization=g
  build build-fuzz tests/fuzz/fuzz_{graph_def,checkpoint,npy,text}
  cd build-fuzz
  # shellcheck disable=SC2016
  printf '%s\n' 'graph_def binary' 'graph_def text' 'checkpoint checkpoint' 'npy npy' 'text strings' |
    xargs -L 1 -P "$(getconf _NPROCESSORS_ONLN)" bash -c '
      mkdir -p "corpus/$2"
      [[ $2 == text ]] && export FUSEFLOW_FUZZ_TEXT=yes
      FUSEFLOW_SEEDS_DIR=corpus/$2 "tests/fuzz/fuzz_$1" "corpus/$2" -max_total_time="$0" -max_len=16384 -timeout=10 \
        -artifact_prefix="$2-" 2>"$2.log" || { echo "$2: FAILED, see build-fuzz/$2.log"; exit 1; }
      echo "$2: $(tail -n 1 "$2.log")"' $((60 * minutes))
}
