#!/usr/bin/env bash
# Install lmkit into .venv: editable, with pinned versions and its kernels compiled.
# Does nothing if that is already done. Set PYTHON to choose the interpreter (3.11 or later).
set -euo pipefail
cd "$(dirname "$0")/.."

compile() {
  find lmkit -name '*.nb[ic]' -delete
  # This also leaves bytecode for the modules in use, which is quicker than compiling all of torch.
  PYTHONDONTWRITEBYTECODE="" .venv/bin/python tools/warm.py
  echo "$kernels" >.venv/kernels
}

stamp=$(pwd -P && cat pyproject.toml tools/requirements.txt | cksum)
# numba notices a change to a kernel's own file, but not to the files of those that it calls.
kernels=$(grep -rlZE --include='*.py' '^@(kernel|inline)|njit' lmkit |
  LC_ALL=C sort -z | xargs -0 cat | cksum)
if [[ -f .venv/installed && $(<.venv/installed) == "$stamp" ]]; then
  if [[ ! -f .venv/kernels || $(<.venv/kernels) != "$kernels" ]]; then compile; fi
  exit
fi

python=${PYTHON:-python3}
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "lmkit needs Python 3.11 or later. Set PYTHON to such an interpreter." >&2
  exit 1
fi
echo "Installing lmkit into $PWD/.venv; this takes a minute or two" >&2
"$python" -m venv --clear .venv
if ! .venv/bin/python -m pip install --no-compile -c tools/requirements.txt -e '.[decode,dev,hf,slurm]' \
  >.venv/install.log 2>&1; then
  tail .venv/install.log >&2
  echo "The installation failed; its log is in $PWD/.venv/install.log" >&2
  exit 1
fi
compile
echo "$stamp" >.venv/installed
