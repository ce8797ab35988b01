#!/usr/bin/env bash
# The local launcher: run.sh [--option VALUE]... LOG COMMAND [ARGUMENT]...
# Logs the command, its output, its time and its exit code, as Kaldi's run.pl does.
set -uo pipefail

while [[ ${1-} == --* ]]; do shift 2 || break; done # resources such as --gpu are for clusters
if (($# < 2)) || [[ $1 =~ ^[A-Za-z_]+=[0-9]+:[0-9]+$ ]]; then
  echo "Usage: $0 [--option VALUE]... LOG COMMAND [ARGUMENT]... (one job: no JOB=1:N)" >&2
  exit 1
fi
log=$1
shift
mkdir -p "$(dirname "$log")"
printf '# %s\n# Started at %s\n' "${*@Q}" "$(date)" >"$log"
"$@" 2>&1 | tee -a "$log" | while IFS= read -r line; do echo "      $line"; done
code=${PIPESTATUS[0]}
printf '# Accounting: time=%d\n# Ended (code %d) at %s\n' "$SECONDS" "$code" "$(date)" >>"$log"
if ((code)); then echo "The job failed; its log is in $log" >&2; fi
exit "$code"
