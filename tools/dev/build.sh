# shellcheck shell=bash
# Configures and builds Meson folders.

release=(-Doptimization=3 -Db_ndebug=true -Dtests=false)
newest=-Ddependency_prefix=$PWD/.cache/newest

# build_folder [WORD...]: build-WORD-..., ending in the compiler's name if CXX chose one.
build_folder() {
  local words=(build "$@" ${CXX:+"${CXX##*[/ ]}"})
  local IFS=-
  echo "${words[*]}"
}

# configure FOLDER [MESON_OPTION...]
configure() {
  [[ -e $1/build.ninja ]] && return
  local compiler=${CXX:-c++} multiarch
  # A compiler with a system root of its own, such as conda-forge's, would not see Debian's packages.
  if [[ $($compiler -print-sysroot 2>/dev/null) == /?* ]] && command -v dpkg >/dev/null; then
    multiarch=$(/usr/bin/g++ -print-multiarch)
    compiler+=" --sysroot=/ -B/usr/lib/$multiarch -idirafter/usr/include/$multiarch"
  fi
  if [[ $compiler != *ccache* ]] && command -v ccache >/dev/null; then compiler="ccache $compiler"; fi
  CXX=$compiler meson setup -Dwerror=true "$@"
}

# One job a core: Ninja's default runs more, and these compilations are large.
build() {
  ninja -j "$(getconf _NPROCESSORS_ONLN)" -C "$@"
}

# Leaves in $folder a build whose catalogue of ops is compiled quickly, and so runs slowly.
configure_quick() {
  need_test_toolchain lld
  folder=$(build_folder test)
  configure "$folder" -Dquick=true
}

# Leaves in $runner a fuseflow-run for this machine: the optimised one if that has a folder already.
need_runner() {
  local folder
  if [[ -e $(build_folder)/build.ninja ]]; then configure_plain; else configure_quick; fi
  build "$folder" fuseflow-run
  runner=$PWD/$folder/fuseflow-run
}

# Leaves in $folder a build with Meson's defaults, as a user has it.
configure_plain() {
  need_test_toolchain
  folder=$(build_folder)
  configure "$folder"
}
