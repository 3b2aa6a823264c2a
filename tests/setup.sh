# shellcheck shell=bash
# Sourced from the checkout's root. Installs the compiler and an empty Python environment, and puts them on PATH.
# Everything else comes from tests/provide.

# shellcheck source=deploy/setup.sh
source deploy/setup.sh

export SNAPSERVE_TEST_CACHE=${SNAPSERVE_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/snapserve-tests}
venv=$SNAPSERVE_TEST_CACHE/venv
if ! cmp -s tests/requirements.txt "$venv/requirements.txt"; then
  create_venv --clear "$venv"
  cp tests/requirements.txt "$venv"
fi
PATH=$venv/bin:$PATH:/usr/sbin
