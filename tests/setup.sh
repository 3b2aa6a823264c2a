# shellcheck shell=bash
# Sourced from the checkout's root. Installs what the tests and linters need, and puts it on PATH.

# shellcheck source=deploy/setup.sh
source deploy/setup.sh

export SNAPSERVE_TEST_CACHE=${SNAPSERVE_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/snapserve-tests}
venv=$SNAPSERVE_TEST_CACHE/venv
if ! cmp -s tests/requirements.txt "$venv/requirements.txt"; then
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv python3 python
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --requirement tests/requirements.txt
  cp tests/requirements.txt "$venv"
fi
PATH=$venv/bin:$PATH
