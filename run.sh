#!/usr/bin/env bash
# ./run.sh [RECIPE] [options]: install lmkit if needed, then run egs/RECIPE (default ptb_wsj92).
set -euo pipefail
root=$(dirname "$0")

recipe=ptb_wsj92
if [[ ${1:--} != -* ]]; then
  recipe=$1
  shift
fi
if [[ ! -x $root/egs/$recipe/run.sh ]]; then
  echo "run.sh: no recipe '$recipe'. There are: $(cd "$root/egs" && echo *)" >&2
  exit 1
fi
if [[ ${1-} != -h && ${1-} != --help ]]; then "$root/tools/install.sh"; fi
exec "$root/egs/$recipe/run.sh" "$@"
