# shellcheck shell=bash
# The CUDA backend.

gpu_programs=(fuseflow-run tests/cuda/gpu_tests examples/fashion-mnist benchmarks/cuda/fuseflow-{bench,loops}-cuda)

# build_with_cuda TARGET...: in build-cuda.
build_with_cuda() {
  need_cuda
  need_test_toolchain libxsimd-dev
  configure build-cuda -Dcuda=enabled -Ddemo=true
  build build-cuda "$@"
}

run_test_cuda() {
  local scope=() corpus=conformance # Where there are no cases, check.py says that it skips them.
  if [[ ${FUSEFLOW_CONFORMANCE_DIR:-} ]]; then need_corpus; fi
  build_with_cuda fuseflow-run tests/cuda/{{gpu,no_gpu,simulated}_tests,tour_by_nvcc,fuseflow-run-simulated,nvrtc_check}
  rm -rf build-cuda/kernels
  meson test -C build-cuda --no-rebuild --print-errorlogs --suite cuda
  if [[ ${1:-} == all ]]; then
    build build-cuda benchmarks/cuda/fuseflow-loops-simulated
    build-cuda/benchmarks/cuda/fuseflow-loops-simulated . --check
    scope=(--all)
  fi
  /usr/bin/python3 tools/gpu/check.py simulated --conformance "$corpus" "${scope[@]}"
}

run_gpu() {
  local corpus
  need_corpus
  need_packages dataset-fashion-mnist
  build_with_cuda "${gpu_programs[@]}"
  python3 tools/gpu/check.py real --conformance "$corpus" --data "$fashion_mnist" "$@"
}

run_gpu_kit() {
  local corpus kit=build-cuda/fuseflow-gpu program
  need_corpus
  need_packages dataset-fashion-mnist
  build_with_cuda "${gpu_programs[@]}"
  rm -rf "$kit"
  for program in "${gpu_programs[@]}"; do install -D --strip "build-cuda/$program" "$kit/build-cuda/$program"; done
  cp --parents -r tools/gpu docs/op-table.md tests/catalog/cases benchmarks/{cuda,python}/*.py "$kit"
  cp -r "$corpus" "$kit/conformance"
  cp -r "$fashion_mnist" "$kit/fashion-mnist"
  tar -C build-cuda -czf "$kit.tar.gz" fuseflow-gpu
  echo "Unpack $kit.tar.gz on the GPU's machine, and run: python3 fuseflow-gpu/tools/gpu/check.py real"
}
