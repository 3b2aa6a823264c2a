# shellcheck shell=bash
# Sourced by the scripts that build snapserve. Installs what the build needs, if it is missing.

# shellcheck source=deploy/packages.sh
source "$(dirname "${BASH_SOURCE[0]}")/packages.sh"
# shellcheck source=deploy/windows.sh
source "$(dirname "${BASH_SOURCE[0]}")/windows.sh"

has_libclang() {
  [[ -n ${LIBCLANG_PATH:-} || $OSTYPE == darwin* ]] ||
    compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null ||
    compgen -G '/usr/lib*/libclang.so' >/dev/null
}

if ! is_windows && ! { has c++ && has make && has cmake && has_libclang; }; then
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

# Some releases of GCC, such as 12.2, drop the stores that fill in AMX's tile configuration, and ggml
# then dies of an illegal instruction. With such a compiler, llama.cpp does without AMX.
miscompiles_amx() {
  local code
  code=$("${CXX:-c++}" -O2 -mamx-tile -S -o - -xc++ - 2>/dev/null <<<'#include <immintrin.h>
    void load(int row) { int tiles[16] = {}; tiles[9] = row + 4242; _tile_loadconfig(tiles); }') &&
    [[ $code != *4242* ]]
}
if [[ -z ${CARGO_BUILD_TARGET:-} && ${CXXFLAGS:-} != *-mno-amx-int8* ]] && grep -qs amx_int8 /proc/cpuinfo && miscompiles_amx; then
  export CXXFLAGS="${CXXFLAGS:-} -mno-amx-int8"
fi
