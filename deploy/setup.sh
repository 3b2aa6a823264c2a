# shellcheck shell=bash
# Sourced by the scripts that build snapserve. Installs what the build needs, if it is missing.

has() { command -v "$1" >/dev/null; }

as_root() { if [[ $EUID == 0 ]]; then "$@"; else sudo "$@"; fi; }

# install_packages DEBIAN FEDORA ARCH: each argument is that system's list of packages.
# shellcheck disable=SC2086
install_packages() {
  if has apt-get; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $1
  elif has dnf; then
    as_root dnf install -y $2
  elif has pacman; then
    as_root pacman -S --needed --noconfirm $3
  else
    echo "Install your system's equivalents of these packages, then run this again: $1" >&2
    return 1
  fi
}

has_libclang() {
  [[ -n ${LIBCLANG_PATH:-} || $OSTYPE == darwin* ]] ||
    compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null ||
    compgen -G '/usr/lib*/libclang.so' >/dev/null
}

if ! { has c++ && has make && has cmake && has_libclang; }; then
  install_packages "build-essential cmake libclang-dev ccache ca-certificates curl" \
    "gcc-c++ make cmake clang-devel" "base-devel cmake clang ccache"
fi

PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
if ! has cargo; then
  has curl || install_packages curl curl curl
  curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y
fi

# Cargo builds llama.cpp again for every profile and target directory.
if has ccache; then
  export CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache
fi
