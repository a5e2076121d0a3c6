# shellcheck shell=bash
# Static checks, formatting and the API reference.

need_formatters() {
  need_packages git clang-format-19
  need_venv .cache/lint tools/requirements.txt
}

need_linters() {
  need_test_toolchain libbenchmark-dev clang-19 libc++-19-dev shellcheck pybind11-dev python3-dev
  need_formatters
  need_cuda
  need_mpi
  # From 22 on, clang-tidy skips system headers, which are most of the code. It cannot read xtensor 0.24.
  need_conda .cache/tidy clang-tools=22.1 clang-22=22.1
  need_newest
}

# Tracked files and new ones, by pattern.
sources() {
  git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
    if [[ -e $file ]]; then echo "$file"; fi
  done
}

# Every check runs, so that one pass shows all there is to fix.
run_lint() {
  need_linters
  [[ $* != --install ]] || return 0
  local failed=() files=() file runner generated
  for file; do files+=("$(from_caller "$file")"); done
  python3 tools/check_layers.py || failed+=(layers)
  python3 tools/snippets.py || failed+=(snippets)
  sources '*.cpp' '*.hpp' '*.cu' | xargs clang-format-19 --dry-run --Werror || failed+=(clang-format)
  shellcheck --external-sources --check-sourced dev .ci/run || failed+=(shellcheck)
  sources '*.py' | xargs .cache/lint/bin/ruff format --check || failed+=(ruff-format)
  sources '*.py' | xargs .cache/lint/bin/ruff check || failed+=(ruff)
  sources '*.py' ':!*_test.py' | xargs .cache/lint/bin/mypy || failed+=(mypy)
  need_runner
  CXX=clang++-19 configure build-lint -Dcuda=enabled -Dmpi=enabled -Ddemo=true -Dbenchmarks=true "$newest" \
    -Dmodel_compiler="$runner"
  build build-lint build.ninja
  mapfile -t generated < <(ninja -C build-lint -t targets all | sed -nE 's/(.*\.(hpp|inc)): CUSTOM_COMMAND.*/\1/p')
  build build-lint "${generated[@]}"
  python3 -m tools.tidy build-lint "${files[@]}" || failed+=(clang-tidy)
  ((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
}

run_headers() {
  need_toolchain clang-19 libc++-19-dev libdlpack-dev
  need_cuda
  need_mpi
  python3 tools/check_headers.py "$@"
}

run_format() {
  need_formatters
  sources '*.cpp' '*.hpp' '*.cu' | xargs clang-format-19 -i
  sources '*.py' | xargs .cache/lint/bin/ruff check --quiet --select I --fix
  sources '*.py' | xargs .cache/lint/bin/ruff format
}

run_docs() {
  need_packages doxygen
  doxygen docs/Doxyfile
  echo "The API reference is $PWD/build-docs/html/index.html"
}
