# shellcheck shell=bash
# Sourced after packages.sh. In Git Bash, checks for the tools of a native build for Windows, and selects them.

is_windows() { [[ $OSTYPE == msys* || $OSTYPE == cygwin* ]]; }

if is_windows; then
  # LLVM's installer leaves it off PATH.
  has clang-cl || PATH=$PATH:$(cygpath "$PROGRAMFILES")/LLVM/bin
  for program in cmake ninja clang-cl; do
    has $program || {
      echo "$program is missing. Run deploy\\quickstart.ps1 once, which installs it, and start Git Bash from a developer prompt." >&2
      exit 1
    }
  done
  # ggml's code for another ARM CPU than the builder's needs Clang.
  export CC=${CC:-clang-cl} CXX=${CXX:-clang-cl} CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
  export LIBCLANG_PATH=${LIBCLANG_PATH:-$(cygpath --windows "$(dirname "$(command -v clang-cl)")")}
fi
