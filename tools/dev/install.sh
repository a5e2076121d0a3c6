# shellcheck shell=bash
# Installs what a task lacks, and says so first. Only Debian packages go outside .cache/.

# announce WHERE PACKAGE...
announce() {
  echo "dev: about to install $1: ${*:2}" >&2
}

# Asks before sudo is used, if there is someone to ask.
confirm() {
  [[ -t 0 && -t 2 && ! ${FUSEFLOW_ASSUME_YES:-} ]] || return 0
  local answer
  read -r -p 'Go ahead, with sudo? [Y/n] ' answer && [[ $answer == '' || $answer == [Yy]* ]]
}

need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "dev: this needs your system's equivalents of these Debian packages: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  announce "with apt-get, for the whole system" "${missing[@]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "run as root: apt-get install ${missing[*]}"
    confirm || die "nothing was installed"
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# need_venv FOLDER REQUIREMENTS: a Python environment, made again whenever its requirements change.
need_venv() {
  cmp -s "$2" "$1/installed.txt" && return
  need_packages python3 python3-venv
  announce "with pip, in $1" "the packages of $2"
  python3 -m venv --clear "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$2"
  cp "$2" "$1/installed.txt"
}

# need_conda FOLDER ARGUMENT...: packages of conda-forge, installed again whenever the arguments change.
need_conda() {
  [[ -e $1/installed.txt && $(<"$1/installed.txt") == "$*" ]] && return
  command -v micromamba >/dev/null || die "this needs micromamba, to install from conda-forge: ${*:2}"
  announce "from conda-forge, in $1" "${@:2}"
  rm -rf "$1"
  micromamba create --yes --quiet --prefix "$PWD/$1" --override-channels --channel conda-forge "${@:2}"
  echo "$*" >"$1/installed.txt"
}

need_toolchain() {
  need_packages g++ meson ninja-build pkg-config ccache python3 libeigen3-dev libxtensor-dev libprotozero-dev \
    libcxxopts-dev "$@"
}

need_test_toolchain() {
  need_toolchain doctest-dev zlib1g-dev libdlpack-dev "$@"
}

need_mpi() {
  need_packages libopenmpi-dev openmpi-bin
}

# Unless nvcc is on the PATH: NVIDIA's wheels, arranged as a toolkit in .cache/cuda.
need_cuda() {
  command -v nvcc >/dev/null && return
  need_venv .cache/cuda tools/gpu/requirements.txt
  local wheels library
  wheels=$(echo "$PWD"/.cache/cuda/lib/python3*/site-packages/nvidia)
  export CUDA_PATH=$wheels/cu13
  cp -rsf "$wheels"/cudnn/{include,lib} "$CUDA_PATH"
  ln -sfn lib "$CUDA_PATH/lib64"
  for library in "$CUDA_PATH"/lib/*.so.[0-9]*; do ln -sf "$library" "${library%.so.*}.so"; done
  PATH=$CUDA_PATH/bin:$PATH
  export LD_LIBRARY_PATH=$CUDA_PATH/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# The newest Eigen and xtensor that are supported.
need_newest() {
  need_conda .cache/newest --no-deps eigen=5.0 xtensor=0.27 xtl=0.8 xsimd=13
}

need_gcc15() {
  need_conda .cache/gcc15 gxx=15
}
