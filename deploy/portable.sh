# shellcheck shell=bash
# Sourced from the checkout's root, after setup.sh, by the scripts that build a binary for other machines.

triple=${CARGO_BUILD_TARGET:-$(rustc --print host-tuple)}

# Cargo does not configure llama.cpp again when ARM_ARCH or X86_VARIANTS changes, so each value has a folder of its own.
# All cross builds share one otherwise, and with it the procedural macros and the build scripts.
if [[ -n ${CARGO_BUILD_TARGET:-} ]]; then build_dir=cross; else build_dir=dynamic; fi
build_dir=${CARGO_TARGET_DIR:-$PWD/target}/$build_dir${ARM_ARCH:+-$ARM_ARCH}${X86_VARIANTS:+-${X86_VARIANTS//,/-}}
built=$build_dir/${CARGO_BUILD_TARGET:-}/release

export CMAKE_PROJECT_INCLUDE=$PWD/deploy/cmake/llama.cmake
# CMake on Windows does not know Git Bash's paths.
if has cygpath; then CMAKE_PROJECT_INCLUDE=$(cygpath --mixed "$CMAKE_PROJECT_INCLUDE"); fi

# Any flags replace the checkout's target-cpu=native.
# shellcheck disable=SC2016
case $triple in
  # The binary and the DLLs free each other's memory, so they must share one C runtime.
  *windows*) export RUSTFLAGS='-C target-feature=-crt-static' ;;
  # Zig supplies musl and its start-up code.
  *musl*) export RUSTFLAGS='-C link-self-contained=no' ;;
  # Android's loader knows only the new kind of rpath.
  *android*) export RUSTFLAGS='-C link-arg=-Wl,-rpath,$ORIGIN' ;;
  # The old kind of rpath also serves the libraries that llama.cpp's own depend on.
  *) export RUSTFLAGS='-C link-arg=-Wl,--disable-new-dtags,-rpath,$ORIGIN' ;;
esac

# build_into FOLDER [ARGUMENT...]: builds with these arguments of Cargo, and copies the binary to the folder.
# Sets `llama` to the folder in which llama.cpp was installed.
build_into() {
  local binary=snapserve
  [[ $triple != *windows* ]] || binary=snapserve.exe
  # The sys crate leaves broken links here, and fails on them when other flags make it build again.
  [[ ! -d $built ]] || find "$built" -maxdepth 2 -type l -name 'lib*.so' -delete
  # shellcheck disable=SC2034
  llama=$(cargo build --release --locked --target-dir "$build_dir" --message-format json-render-diagnostics "${@:2}" |
    sed -n '/"build-script-executed","package_id":"[^"]*llama-cpp-sys-2/s/.*"out_dir":"\([^"]*\)".*/\1/p' | tr -s '\134' /)
  cp -f "$built/$binary" "$1"
}
