# shellcheck shell=bash
# Benchmarks of run time and of compile time.

# conda-forge has CPU-only builds of all three peers. PyPI's torch brings CUDA along, so it comes second.
need_python_peers() {
  if command -v micromamba >/dev/null; then
    local packages
    mapfile -t packages <benchmarks/python/conda.txt
    need_conda .cache/peers "${packages[@]}"
  else
    need_packages python3-dev
    need_venv .cache/peers benchmarks/python/requirements.txt
  fi
}

# read_bench_options ARGUMENT...: leaves them in $driver_options, and a configured build in $folder.
read_bench_options() {
  local flags=native prefix='' cpp_args
  while (($#)); do
    case $1 in
      --python) python=yes ;;
      --flags) flags=${2:?needs native, avx2, default or dispatch} && shift ;;
      --prefix) prefix=$(from_caller "${2:?needs a folder}") && shift ;;
      --rounds) driver_options+=(--rounds "${2:?needs a number}") && shift ;;
      --models | --chart) driver_options+=("$1" "$(from_caller "${2:?needs a path}")") && shift ;;
      -*) die "there is no option $1; see ./dev help" ;;
      *) driver_options+=("$1") ;;
    esac
    shift
  done
  case $flags in
    native) cpp_args=-march=native ;;
    avx2) cpp_args=-march=x86-64-v3 ;;
    default) cpp_args='' ;;
    dispatch) cpp_args=-DFUSEFLOW_DISPATCH ;;
    *) die "--flags takes native, avx2, default or dispatch, not $flags" ;;
  esac
  need_toolchain libxsimd-dev libbenchmark-dev
  folder=$(build_folder bench "$flags" ${prefix:+"$(basename "$prefix")"})
  configure "$folder" "${release[@]}" -Dbenchmarks=true -Dcpp_args="$cpp_args" -Ddependency_prefix="$prefix" >&2
}

run_bench() {
  local python='' driver_options=() targets=(benchmarks/fuseflow-bench) folder
  read_bench_options "$@"
  if [[ " $* " == *' --models '* ]]; then targets+=(fuseflow-run); fi
  if [[ $python ]]; then
    need_python_peers >&2
    driver_options+=(--python .cache/peers/bin/python)
  fi
  build "$folder" "${targets[@]}" >&2
  python3 -m benchmarks.driver "$folder" "${driver_options[@]}"
}

run_bench_loops() {
  local python='' driver_options=() folder
  read_bench_options "$@"
  if [[ $python ]]; then
    need_venv .cache/halide benchmarks/python/halide.txt >&2
    driver_options+=(--python .cache/halide/bin/python)
  fi
  build "$folder" benchmarks/fuseflow-loops >&2
  python3 -m benchmarks.driver.loops "$folder" "${driver_options[@]}"
}

# Leaves in $folder a build of fuseflow-run as it is installed.
need_networks() {
  need_test_toolchain >&2
  need_venv .cache/networks benchmarks/networks/requirements.txt >&2
  folder=$(build_folder installed)
  configure "$folder" -Dtests=false >&2
  build "$folder" fuseflow-run >&2
}

run_bench_networks() {
  local folder
  need_networks
  .cache/networks/bin/python -m benchmarks.networks "$folder/fuseflow-run" .cache/networks/models "$@"
}

run_bench_compiled() {
  local folder
  need_networks
  .cache/networks/bin/python -m benchmarks.compiled "$folder" .cache/networks/compiled "$@"
}

run_compile_time() {
  need_packages g++ pkg-config python3 libeigen3-dev
  python3 benchmarks/compile_time/measure.py
}
