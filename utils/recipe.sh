# shellcheck shell=bash
# What every recipe shares. A run.sh sets its own defaults, among them `models`, then sources this.
# Each lmkit command skips work whose settings and inputs are unchanged, so stages just call them.
set -euo pipefail

stage=1      # the first stage to run
stop_stage=8 # the last stage to run
size=quick   # quick or paper: the size of the models
work=""      # where data/ and exp/ go; the recipe's folder by default
nj=""        # cores to use; all by default
ngpu=0       # GPUs to ask the launcher for
cmd=""       # the job launcher; cmd.sh sets the default
# shellcheck disable=SC2034 # read by parse_options
config=""    # a shell file that sets any of these options

recipe=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=utils/parse_options.sh
. "$recipe/utils/parse_options.sh"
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
if ((ngpu)); then launcher+=(--gpu "$ngpu"); fi
read -ra rows <<<"${models?}"

if [[ -z $work ]]; then work=$(dirname "$0"); fi
work=${work%/}/ && work=${work#./} && work=${work#"$PWD"/}
data=${work}data
exp=${work}exp

# stage NUMBER TITLE: whether to run that stage.
stage() {
  ((stage <= $1 && $1 <= stop_stage)) && printf '[%d/8] %s\n' "$1" "$2"
}

# job LOG COMMAND...: run a command through the launcher.
job() {
  "${launcher[@]}" "$@"
}

# save FILE COMMAND...: the command's output, in FILE only if it succeeds. It runs again only when
# its words, or the files and model directories that they name, have changed.
save() {
  local word output key stamp=${1%/*}/.${1##*/}.source
  key=$(for word in "${@:2}"; do
    echo "$word"
    if [[ -f $word ]]; then cat "$word"; elif [[ -f $word/lmkit.json ]]; then cat "$word/lmkit.json"; fi
  done | cksum)
  if [[ -f $1 && -f $stamp && $(<"$stamp") == "$key" ]]; then return; fi
  rm -f "$1" "$stamp"
  output=$("${@:2}")
  printf '%s\n' "$output" >"$1"
  echo "$key" >"$stamp"
}

# conf MODEL: the recipe's own YAML file for a model, or else its name in lmkit's conf/.
conf() {
  if [[ -f $recipe/conf/$1.yaml ]]; then echo "$recipe/conf/$1.yaml"; else echo "$1"; fi
}

# train_model MODEL: on $data/lm/train.txt, with $data/lm/valid.txt held out.
train_model() {
  job "$exp/$1/train.log" lmkit train "$(conf "$1")" --size "$size" \
    --train "$data/lm/train.txt" --dev "$data/lm/valid.txt" --out "$exp/$1"
}

# train_models FAMILY: each model of that family in --models, alone or as part of a mixture.
train_models() {
  local name family
  for name in $(tr '+' '\n' < <(printf '%s\n' "${rows[@]}") | awk '!seen[$0]++'); do
    family=$(lmkit config "$(conf "$name")" --key family)
    if [[ $family == "$1" ]]; then train_model "$name"; fi
  done
}

# mix_models: each a+b in --models, with weights fitted on the held-out text.
mix_models() {
  local name parts
  for name in "${rows[@]}"; do
    IFS=+ read -ra parts <<<"$name"
    if ((${#parts[@]} > 1)); then
      job "$exp/$name/mix.log" lmkit mix "${parts[@]/#/"$exp"/}" \
        --dev "$data/lm/valid.txt" --out "$exp/$name"
    fi
  done
}

# rescore_row ROW HYPS_DIR "DEV SET..." OPTION...: tune on HYPS_DIR/DEV, then apply to each set.
rescore_row() {
  local sets set out weights
  read -ra sets <<<"$3"
  weights=(--tune "$2/${sets[0]}" --tune-ref "$data/${sets[0]}/text")
  for set in "${sets[@]}"; do
    out=$exp/$1/decode_$set
    job "$out/rescore.log" lmkit rescore "$2/$set" "${@:4}" "${weights[@]}" --out "$out"
    weights=(--weights "$exp/$1/decode_${sets[0]}/weights.yaml")
  done
}

# rescore_sets HYPS_DIR "DEV SET..." OPTION...: the first pass, every model and the oracle.
rescore_sets() {
  local name set
  rescore_row first_pass "$1" "$2"
  for name in "${rows[@]}"; do rescore_row "$name" "$@" --lm "$exp/$name"; done
  for set in $2; do
    job "$exp/oracle/decode_$set/oracle.log" lmkit oracle "$1/$set" "$data/$set/text" \
      --out "$exp/oracle/decode_$set"
  done
}

# perplexity MODEL TEXT: also with the state carried, if the model was trained that way.
perplexity() {
  local ppl=(lmkit ppl "$exp/$1" "$data/lm/$2.txt" --json)
  save "$exp/$1/ppl_$2.json" "${ppl[@]}"
  if grep -q '"context": "carry"' "$exp/$1/lmkit.json"; then
    save "$exp/$1/ppl_$2_carried.json" "${ppl[@]}" --context carry
  fi
}

# score_sets "TEXT..." "SET...": perplexities on $data/lm/TEXT.txt, WERs, curves and the table.
score_sets() {
  local name text set curves=("$exp"/*/curve.jsonl)
  if [[ -f ${curves[0]} ]]; then lmkit plot "${curves[@]%/*}" --out "$exp/curves.png"; fi
  for name in first_pass "${rows[@]}"; do
    if [[ $name == first_pass && ! -f $exp/$name/lmkit.json ]]; then continue; fi
    for text in $1; do perplexity "$name" "$text"; done
  done
  for set in $2; do
    for text in "$exp"/*/"decode_$set/text"; do
      if [[ ! -f $text ]]; then continue; fi
      save "${text%/*}/wer" lmkit wer "$data/$set/text" "$text" \
        --against "$exp/first_pass/decode_$set/text"
    done
  done
  echo
  lmkit report "$exp"
}
