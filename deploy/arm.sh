# shellcheck shell=bash
# Sourced, after setup.sh, by the scripts that build for 64-bit ARM.

arm_linux=aarch64-unknown-linux-gnu arm_sysroot=/usr/aarch64-linux-gnu
# The toolchain's loader would otherwise take a multiarch libc of another version, and hang.
# shellcheck disable=SC2034
arm_emulator="qemu-aarch64 -L $arm_sysroot -E LD_LIBRARY_PATH=$arm_sysroot/lib"

# Installs a cross toolchain on Debian or Ubuntu, and points Cargo at it.
cross_build_for_arm() {
  if ! { has aarch64-linux-gnu-g++ && has qemu-aarch64; }; then
    install_packages "g++-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user" "" ""
  fi
  [[ -d $(rustc --print target-libdir --target $arm_linux) ]] || rustup target add $arm_linux
  export CARGO_BUILD_TARGET=$arm_linux CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
  export BINDGEN_EXTRA_CLANG_ARGS_aarch64_unknown_linux_gnu=-I$arm_sysroot/include
}

# fix_arm_arch TARGET_DIR ARCH: has llama.cpp's CPU code built for that one kind of CPU. The sys crate
# chooses by itself whatever it is told, so CMake overrules it from within.
fix_arm_arch() {
  mkdir -p "$1"
  export CMAKE_PROJECT_INCLUDE=$1/arch.cmake
  [[ -f $CMAKE_PROJECT_INCLUDE ]] || printf 'set(%s CACHE STRING "" FORCE)\n' \
    'GGML_CPU_ALL_VARIANTS OFF' "GGML_CPU_ARM_ARCH $2" >"$CMAKE_PROJECT_INCLUDE"
}
