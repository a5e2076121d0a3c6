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

run_bench() {
  local flags=native prefix='' python='' driver_options=() targets=(benchmarks/fuseflow-bench) cpp_args folder
  while (($#)); do
    case $1 in
      --python) python=yes ;;
      --flags) flags=${2:?needs native, avx2 or default} && shift ;;
      --prefix) prefix=$(from_caller "${2:?needs a folder}") && shift ;;
      --rounds) driver_options+=(--rounds "${2:?needs a number}") && shift ;;
      --models) driver_options+=(--models "$(from_caller "${2:?needs a folder}")") && targets+=(fuseflow-run) && shift ;;
      --chart) driver_options+=(--chart "$(from_caller "${2:?needs a file}")") && shift ;;
      -*) die "bench has no option $1; see ./dev help" ;;
      *) driver_options+=("$1") ;;
    esac
    shift
  done
  case $flags in
    native) cpp_args=-march=native ;;
    avx2) cpp_args=-march=x86-64-v3 ;;
    default) cpp_args='' ;;
    *) die "--flags takes native, avx2 or default, not $flags" ;;
  esac

  need_toolchain libxsimd-dev libbenchmark-dev
  if [[ $python ]]; then
    need_python_peers >&2
    driver_options+=(--python .cache/peers/bin/python)
  fi
  folder=$(build_folder bench "$flags" ${prefix:+"$(basename "$prefix")"})
  configure "$folder" "${release[@]}" -Dbenchmarks=true -Dcpp_args="$cpp_args" -Ddependency_prefix="$prefix" >&2
  build "$folder" "${targets[@]}" >&2
  python3 -m benchmarks.driver "$folder" "${driver_options[@]}"
}

run_compile_time() {
  need_packages g++ pkg-config python3 libeigen3-dev
  python3 benchmarks/compile_time/measure.py
}
