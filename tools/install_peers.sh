#!/usr/bin/env bash
# Install the tools that lmkit is checked and timed against: KenLM, Kaldi and sclite.
# They go to $LMKIT_PEERS (default ~/.cache/lmkit/peers), where tests and benchmarks look.
# Needs Debian or Ubuntu, root or sudo for the system packages, and micromamba for Kaldi.
set -euo pipefail

peers=${LMKIT_PEERS:-$HOME/.cache/lmkit/peers}
mkdir -p "$peers/bin"

packages=(sctk flite cmake g++ make libeigen3-dev zlib1g-dev libbz2-dev liblzma-dev
  libboost-{program-options,system,thread,test}-dev)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  as_root=()
  if ((EUID != 0)); then as_root=(sudo); fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${packages[@]}"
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

if [[ ! -x $peers/kaldi/bin/lattice-best-path ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "Kaldi comes from conda-forge: install micromamba, then rerun $0." >&2
    exit 1
  fi
  micromamba create -q -y -p "$peers/kaldi" -c conda-forge 'kaldi=5.5.1172=cpu*'
fi
echo "Peers are in $peers"
