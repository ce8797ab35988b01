# shellcheck shell=bash
# What every recipe shares. A run.sh sets its own defaults, among them `models`, then sources this,
# which reads the options and brings in the stages.
set -euo pipefail

stage=1      # the first stage to run
stop_stage=8 # the last stage to run
size=quick   # quick or paper: the size of the models
work=""      # where data/ and exp/ go; the recipe's folder by default
nj=""        # cores to use, and jobs to rescore a test set with; by default all cores, one job
ngpu=0       # GPUs to train a network on
cmd=""       # the job launcher; cmd.sh sets the default
# shellcheck disable=SC2034 # read by parse_options
config=""    # a shell file that sets any of these options

recipe=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=utils/parse_options.sh
. "$recipe/utils/parse_options.sh"
default_models=${models?}
parse_options "$(option_lines "$0" "${BASH_SOURCE[0]}")" "$@"
for option in stage stop_stage ngpu ${nj:+nj}; do
  [[ ${!option} =~ ^(0|[1-9][0-9]*)$ ]] || fail "--${option//_/-} takes a whole number."
done
[[ $size == quick || $size == paper ]] || fail "--size is quick or paper."

# shellcheck source=/dev/null
. "$recipe/path.sh"
command -v lmkit >/dev/null || fail "lmkit is not installed. Run tools/install.sh, or edit path.sh."
# shellcheck source=/dev/null
. "$recipe/cmd.sh"
export PYTHONUNBUFFERED=1 ${nj:+LMKIT_THREADS=$nj}
read -ra launcher <<<"${cmd:-${train_cmd:?}}"
if [[ -f $recipe/${launcher[0]} ]]; then launcher[0]=$recipe/${launcher[0]}; fi
gpus=$((ngpu > 0)) # for any job but training
declare -A pretrained # hf:OWNER/NAME in --models goes by NAME in rows and directories
named=$models
while [[ $named =~ hf:[^+[:space:]]+ ]]; do
  name=$(basename -- "${BASH_REMATCH[0]#hf:}")
  [[ ${pretrained[$name]:-${BASH_REMATCH[0]}} == "${BASH_REMATCH[0]}" ]] ||
    fail "--models has two pretrained models called $name. Run them with different --work."
  pretrained[$name]=${BASH_REMATCH[0]} named=${named/"${BASH_REMATCH[0]}"/$name}
done
read -ra rows <<<"$named"
for name in "${rows[@]}"; do
  [[ ! $name =~ ^(context|mbr)?(\+|$) ]] || fail "--models: '$name' must start with a model."
done

if [[ -z $work ]]; then work=$(dirname "$0"); fi
work=${work%/}/ && work=${work#./} && work=${work#"$PWD"/}
data=${work}data
exp=${work}exp

# stage NUMBER TITLE: whether to run that stage.
stage() {
  ((stage <= $1 && $1 <= stop_stage)) && printf '[%d/8] %s\n' "$1" "$2"
}

# default_rows: whether --models was left alone, so that a recipe may add to `rows`.
default_rows() {
  [[ $models == "$default_models" ]]
}

# shellcheck source=utils/jobs.sh
. "$recipe/utils/jobs.sh"
# shellcheck source=utils/stages.sh
. "$recipe/utils/stages.sh"
