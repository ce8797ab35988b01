#!/usr/bin/env bash
# The local launcher: run.sh [--option VALUE]... [JOB=1:N] LOG COMMAND [ARGUMENT]...
# It takes what Kaldi's run.pl takes; docs/clusters.md has the contract.
exec python3 "$(dirname "$(readlink -f "$0")")/local_jobs.py" "$@"
