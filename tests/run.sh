#!/usr/bin/env bash
# Install lmkit if needed, then run the tests. Arguments go to pytest.
# Tests that need a peer (tools/install_peers.sh) or sample files (LMKIT_TEST_DATA) skip without.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/install.sh
export OMP_NUM_THREADS=1 # there is a test worker for each core
PATH=$PWD/.venv/bin:$PATH exec python -m pytest -n auto "$@"
