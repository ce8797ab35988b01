# shellcheck shell=bash
# Where lmkit and its Python are.
PATH=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/.venv/bin:$PATH
