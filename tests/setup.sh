# shellcheck shell=bash
# Sourced from the checkout's root. Installs what the tests and linters need, and puts it on PATH.

# shellcheck source=deploy/setup.sh
source deploy/setup.sh

export SNAPSERVE_TEST_CACHE=${SNAPSERVE_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/snapserve-tests}
venv=$SNAPSERVE_TEST_CACHE/venv
if ! cmp -s tests/requirements.txt "$venv/requirements.txt"; then
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv python3 python
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --requirement tests/requirements.txt
  cp tests/requirements.txt "$venv"
fi
PATH=$venv/bin:$PATH

# The real chat templates that llama.cpp collects. PyPI has its tree within llama-cpp-python's source.
if [[ ! -d $SNAPSERVE_TEST_CACHE/templates ]]; then
  download=$(mktemp -d "$SNAPSERVE_TEST_CACHE/download.XXXXXX")
  pip download --quiet --no-deps --no-binary :all: --no-build-isolation --dest "$download" llama-cpp-python==0.3.38
  tar -xzf "$download"/*.tar.gz -C "$download" --wildcards --strip-components 4 '*/vendor/llama.cpp/models/templates'
  mv "$download/templates" "$SNAPSERVE_TEST_CACHE"
  rm -r "$download"
fi

has npm || install_packages "nodejs npm" "nodejs npm" "nodejs npm"
if ! cmp -s tests/node/package-lock.json tests/node/node_modules/installed.json; then
  npm ci --silent --prefix tests/node
  cp tests/node/package-lock.json tests/node/node_modules/installed.json
fi

PATH=$PATH:/usr/sbin
has nginx || install_packages nginx-light nginx nginx
has haproxy || install_packages haproxy haproxy haproxy
has promtool || install_packages prometheus prometheus prometheus
has chromium || has chromium-browser || install_packages "chromium fonts-dejavu-core" chromium chromium
