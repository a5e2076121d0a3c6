# shellcheck shell=bash
# Sessions across MPI ranks.

run_test_mpi() {
  need_test_toolchain libxsimd-dev dataset-fashion-mnist
  need_mpi
  local folder cuda=disabled
  # The simulated GPUs need CUDA's headers, which are too large to install for one test.
  if command -v nvcc >/dev/null || [[ -d .cache/cuda ]]; then need_cuda && cuda=enabled; fi
  folder=$(build_folder mpi)
  configure "$folder" -Dmpi=enabled -Ddemo=true -Dcuda="$cuda"
  build "$folder" tests/mpi/mpi_{tests,endings} examples/fashion-mnist
  meson test -C "$folder" --no-rebuild --print-errorlogs --suite mpi
}

run_bench_mpi() {
  need_toolchain
  need_mpi
  local folder
  folder=$(build_folder bench mpi)
  configure "$folder" "${release[@]}" -Dmpi=enabled -Dcpp_args=-march=native
  build "$folder" bench-mpi
}
