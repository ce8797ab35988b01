#!/usr/bin/env bash
# Make the lattices in lattices/ again, from synthetic speech. Needs flite; takes a few minutes.
ptb="" # a directory with your own ptb.{train,valid,test}.txt; else it is downloaded
beam=8 # the widest whole beam that keeps the lattices under 4 MB
# shellcheck source=utils/parse_options.sh
. "$(dirname "$0")/../utils/parse_options.sh"
set -euo pipefail
parse_options "$(option_lines "$0")" "$@"
recipe=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=/dev/null
. "$recipe/path.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$recipe/run.sh" --stop-stage 2 --work "$work" --ptb "$ptb" --wsj92 none
for pair in dev:valid eval:test; do
  set=${pair%:*}
  "$recipe/local/synthesize.py" "$work/data/lm/${pair#*:}.txt" "$work/speech_$set"
  lmkit decode "$work/speech_$set" --lm "$work/exp/first_pass" --beam "$beam" --out "$work/$set"
  cp "$work/$set"/{lat.1.gz,num_jobs} "$recipe/lattices/$set"
  cut -d ' ' -f 1 "$work/$set/text" >"$recipe/lattices/$set/utts"
done
cp "$work/dev/words.txt" "$recipe/lattices"
