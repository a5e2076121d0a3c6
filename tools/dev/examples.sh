# shellcheck shell=bash
# The programs that classify Fashion-MNIST.

fashion_mnist=/usr/share/datasets/fashion-mnist

# build_example NAME: optimised for this machine, in a folder that it leaves in $folder.
build_example() {
  need_toolchain libxsimd-dev zlib1g-dev
  folder=$(build_folder demo)
  configure "$folder" "${release[@]}" -Ddemo=true -Dcpp_args=-march=native
  build "$folder" "examples/$1"
}

run_demo() {
  local data=$fashion_mnist folder
  if (($#)); then data=$(from_caller "$1"); else need_packages dataset-fashion-mnist; fi
  build_example nearest-centroid
  "$folder/examples/nearest-centroid" "$data"
}

run_train() {
  local folder
  [[ " $* " == *' --data '* ]] || need_packages dataset-fashion-mnist
  build_example fashion-mnist
  env -C "$caller_folder" "$PWD/$folder/examples/fashion-mnist" "$@"
}

run_test_train() {
  local folder
  need_packages dataset-fashion-mnist
  build_example fashion-mnist
  python3 examples/fashion_mnist/training_test.py "$folder/examples/fashion-mnist"
}
