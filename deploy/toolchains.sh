# shellcheck shell=bash
# Sourced, after setup.sh, by the scripts that build for another platform. Installs compilers that are missing.

tools=${SNAPSERVE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/snapserve-tools}

# need_rust_target TRIPLE: makes Rust's standard library for that target available to Cargo.
need_rust_target() {
  if [[ -d $(rustc --print target-libdir --target "$1") ]] || rustup target add "$1" 2>/dev/null; then
    return
  fi
  # Where rustup cannot add it, it is built from its source, with conda-forge's copy of the same compiler.
  local version
  version=$(rustc --version | cut -d ' ' -f 2)
  if [[ ! -x $tools/rust-$version/bin/cargo ]]; then
    has micromamba || { echo "Install Rust's $1 target, as with \`rustup target add $1\`" >&2; return 1; }
    micromamba create --quiet --yes --prefix "$tools/rust-$version" --channel conda-forge --no-deps \
      {rust,rust-src,"rust-std-$(rustc --print host-tuple)"}="$version"
  fi
  export PATH=$tools/rust-$version/bin:$PATH RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std,panic_unwind
}

# Zig is a Clang that comes with the C and C++ libraries of Windows and of musl. cargo-zigbuild
# translates the flags that it does not know. Sets `zig` to the folder of the compiler.
need_zig() {
  local venv=$tools/zig-0.15.2
  if [[ ! -x $venv/bin/cargo-zigbuild ]]; then
    create_venv "$venv"
    "$venv/bin/pip" install --quiet ziglang==0.15.2 cargo-zigbuild==0.24.1
  fi
  zig=$(echo "$venv"/lib/python3*/site-packages/ziglang)
  export PATH=$PATH:$venv/bin CARGO_ZIGBUILD_ZIG_PATH=$zig/zig
}

need_arm_gcc() {
  has aarch64-linux-gnu-g++ || install_packages "g++-aarch64-linux-gnu libc6-dev-arm64-cross" "" ""
}

# Sets `arm_emulator` to the command that runs a program of that compiler.
need_arm_emulator() {
  has qemu-aarch64 || install_packages qemu-user "" ""
  # The toolchain's loader would otherwise take a multiarch libc of another version, and hang.
  # shellcheck disable=SC2034
  arm_emulator="qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=/usr/aarch64-linux-gnu/lib"
}

# Sets `kotlin` to the folder of Kotlin's compiler, which has the coroutines' jar too, and `ktlint` to the linter's
# command. Debian's Kotlin is too old, so they come from conda-forge, or without micromamba from their makers.
# shellcheck disable=SC2034
need_kotlin() {
  has javac || install_packages default-jdk-headless java-latest-openjdk-devel jdk-openjdk
  local prefix=$tools/kotlin-2.3.20
  kotlin=$prefix/libexec/kotlin
  # A short run is quicker without the JVM's optimising compiler.
  ktlint=(java -XX:TieredStopAtLevel=1 -jar "$prefix/libexec/ktlint/ktlint-cli-all.jar")
  [[ ! -e $prefix/installed ]] || return 0
  if has micromamba; then
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge --no-deps kotlin=2.3.20 ktlint=1.8.0
  else
    has unzip || install_packages unzip unzip unzip
    rm -rf "$prefix"
    curl -fsSL --create-dirs -o "$prefix/libexec/ktlint/ktlint-cli-all.jar" \
      https://github.com/pinterest/ktlint/releases/download/1.8.0/ktlint
    curl -fsSL -o "$prefix/kotlin.zip" https://github.com/JetBrains/kotlin/releases/download/v2.3.20/kotlin-compiler-2.3.20.zip
    unzip -q "$prefix/kotlin.zip" -d "$prefix"
    mv "$prefix/kotlinc" "$kotlin"
  fi
  touch "$prefix/installed"
}
