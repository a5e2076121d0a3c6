# shellcheck shell=bash
# Comparisons with TensorFlow, and the table of ops.

# Leaves the conformance cases' folder in $corpus.
need_corpus() {
  corpus=$(from_caller "${FUSEFLOW_CONFORMANCE_DIR:?must name the folder that has check.py}")
  [[ -e $corpus/check.py ]] || die "there is no check.py in $corpus"
  need_packages python3-numpy
}

run_conformance() {
  local corpus folder layers flags
  need_corpus
  need_packages nlohmann-json3-dev
  if (($#)); then configure_for "$1"; else configure_plain; fi
  build "$folder" fuseflow-run tests/formats_tests
  local check=(/usr/bin/python3 "$corpus/check.py" "$folder/fuseflow-run")
  for flags in --threads=1 --no-optimize --threads=2; do
    echo "-- $flags"
    "${check[@]}" -- "$flags"
    "${check[@]}" --cases "$corpus/public" -- "$flags"
  done
  echo "-- --compile"
  /usr/bin/python3 tests/compiled/cases.py "$folder/fuseflow-run" "$corpus" --every "${FUSEFLOW_COMPILE_EVERY:-11}"
  FUSEFLOW_CONFORMANCE_DIR=$corpus "$folder/tests/formats_tests"
}

run_tensorflow() {
  local folder compare=(.cache/tensorflow/bin/python -m tools.tf_check) layer
  [[ $* == '' || $* == --record ]] || die "tensorflow takes only --record"
  need_venv .cache/tensorflow tools/tf_check/requirements.txt
  if (($#)); then
    "${compare[@]}" record tests/catalog/cases
    "${compare[@]}" models tests/train/saved_models
  fi
  configure_plain
  build "$folder" tests/{catalog,flow,io,grad,train}_tests
  rm -rf "$folder/tensorflow"
  mkdir -p "$folder/tensorflow/exported"
  "${compare[@]}" record "$folder/tensorflow/cases" --all-dtypes
  for layer in catalog flow io grad train; do
    FUSEFLOW_CASES_DIR=$folder/tensorflow/cases FUSEFLOW_EXPORT_DIR=$folder/tensorflow/exported \
      "$folder/tests/${layer}_tests"
  done
  "${compare[@]}" replay "$folder/tensorflow/exported"
}

run_op_table() {
  local folder introduction table
  configure_quick
  build "$folder" fuseflow-run
  introduction=$(sed '/^| Op |/,$d' docs/op-table.md)
  table=$("$folder/fuseflow-run" --ops)
  printf '%s\n\n%s\n' "$introduction" "$table" >docs/op-table.md
}
