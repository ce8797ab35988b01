#!/usr/bin/env bash
# Install the tools that lmkit is checked and timed against: KenLM, Kaldi, sclite, k2 and Slurm.
# They go to $LMKIT_PEERS (default ~/.cache/lmkit/peers), where tests and benchmarks look.
# Needs Debian or Ubuntu, root or sudo for the system packages, and micromamba for Kaldi and k2.
set -euo pipefail

peers=${LMKIT_PEERS:-$HOME/.cache/lmkit/peers}
mkdir -p "$peers/bin"

packages=(sctk flite cmake g++ make libeigen3-dev zlib1g-dev libbz2-dev liblzma-dev
  libboost-{program-options,system,thread,test}-dev slurmctld slurmd slurm-client)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  as_root=()
  if ((EUID != 0)); then as_root=(sudo); fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq \
    --no-install-recommends "${packages[@]}"
fi
ln -sf /usr/lib/sctk/bin/{sclite,sc_stats} "$peers/bin/"

if [[ ! -x $peers/bin/lmplz ]]; then
  build=$(mktemp -d)
  trap 'rm -rf "$build"' EXIT
  python3 -m pip download -q --no-deps --no-binary kenlm -d "$build" kenlm==0.3.0
  tar -xf "$build"/kenlm-*.tar.gz -C "$build" --strip-components 1
  cmake -S "$build" -B "$build/out" -DCMAKE_BUILD_TYPE=Release >/dev/null
  cmake --build "$build/out" -j "$(nproc)" --target query build_binary lmplz >/dev/null
  cp "$build"/out/bin/{query,build_binary,lmplz} "$peers/bin/"
fi

# environment NAME PACKAGE...
environment() {
  if ! command -v micromamba >/dev/null; then
    echo "$1 needs packages from conda-forge: install micromamba, then rerun $0." >&2
    exit 1
  fi
  micromamba create -q -y -p "$peers/$1" -c conda-forge "${@:2}"
}

if [[ ! -x $peers/kaldi/bin/lattice-best-path ]]; then environment kaldi 'kaldi=5.5.1172=cpu*'; fi

if [[ ! -x $peers/bin/k2-python ]]; then # PyPI's k2 is built for Python 3.9 and torch 1.13.1
  if [[ ! -x $peers/k2/bin/python ]]; then environment k2 python=3.9 pip; fi
  "$peers/k2/bin/python" -m pip install -q --no-compile --no-cache-dir k2==1.23.4 'numpy<2'
  printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' \
    "$peers/k2/lib" "$peers/k2/bin/python" >"$peers/bin/k2-python"
  chmod +x "$peers/bin/k2-python"
fi
echo "Peers are in $peers"
