#!/bin/sh
# Installs a release of snapserve for this user, on Linux or in Termux.
#
#   SNAPSERVE_RELEASE_URL    the folder that has the archives and SHA256SUMS
#   SNAPSERVE_INSTALL_DIR    where the release goes; by default ~/.local/share/snapserve
#   SNAPSERVE_BIN_DIR        where `snapserve` is linked; by default ~/.local/bin, or Termux's bin
#   SNAPSERVE_PLATFORM       the archive to take, such as aarch64-android-ndk; by default this machine's
set -eu

# deploy/index-release fills this in.
published_at=''

fail() {
  echo "error: $1" >&2
  exit 1
}

this_platform() {
  [ "$(uname -s)" = Linux ] || fail "there is no release for $(uname -s); on Windows use install.ps1"
  if [ "$(uname -o)" = Android ]; then echo "$(uname -m)-android"; else echo "$(uname -m)-linux"; fi
}

download() {
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --output "$work/$1" "$url/$1"
  else
    wget --quiet --output-document "$work/$1" "$url/$1"
  fi || fail "cannot download $url/$1"
}

main() {
  url=${SNAPSERVE_RELEASE_URL:-$published_at}
  url=${url%/}
  [ -n "$url" ] || fail "set SNAPSERVE_RELEASE_URL to the address of a release"
  platform=${SNAPSERVE_PLATFORM:-$(this_platform)}
  folder=${SNAPSERVE_INSTALL_DIR:-${XDG_DATA_HOME:-$HOME/.local/share}/snapserve}
  if [ -n "${TERMUX_VERSION:-}" ]; then bin=$PREFIX/bin; else bin=$HOME/.local/bin; fi
  bin=${SNAPSERVE_BIN_DIR:-$bin}
  work=$(mktemp -d)
  trap 'rm -r "$work"' EXIT

  download SHA256SUMS
  entry=$(tr -d '\r' <"$work/SHA256SUMS" | grep -E "^[0-9a-f]{64} [ *]snapserve-[^/ ]+-$platform\.tar\.gz$" | tail -n 1)
  [ -n "$entry" ] || fail "the release at $url has no archive for $platform"
  archive=${entry##*[ *]}
  download "$archive"
  digest=$(sha256sum <"$work/$archive")
  [ "${digest%% *}" = "${entry%% *}" ] || fail "$archive does not have the digest in SHA256SUMS, so nothing was installed"

  tar -xzf "$work/$archive" -C "$work"
  mkdir -p "$folder" "$bin"
  # What the user has added, such as a module, stays. Old files are unlinked and not overwritten, because a
  # running server has them mapped.
  (cd "$work/${archive%.tar.gz}" && find . -type f) | while read -r file; do rm -f "$folder/$file"; done
  cp -R "$work/${archive%.tar.gz}/." "$folder"
  ln -sf "$(cd "$folder" && pwd)/snapserve" "$bin/snapserve"

  echo "Installed ${archive%.tar.gz} in $folder."
  case :$PATH: in
    *:"$bin":*) ;;
    *) echo "Add $bin to PATH." ;;
  esac
  echo "To check this machine's devices, run: snapserve doctor"
}

# Nothing runs until the whole script has been read, since it may come through a pipe.
main
