# shellcheck shell=bash
# Sourced by scripts that install the system's packages.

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

# create_venv [OPTION...] FOLDER: Debian's Python needs another package before it can make one.
create_venv() {
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv python3 python
  python3 -m venv "$@"
}
