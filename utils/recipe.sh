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

# each FUNCTION ITEM...: call the function on each item. Quick models are too small to use several
# cores well, so they are dealt out to lanes that run side by side, on one core each.
each() {
  local items=("${@:2}") lanes=${nj:-$(getconf _NPROCESSORS_ONLN)} lane i pids=() failed=0
  if [[ $size != quick ]] || ((lanes < 2 || ${#items[@]} < 2 || ngpu)); then
    for i in "${items[@]}"; do "$1" "$i"; done
    return
  fi
  for ((lane = 0; lane < lanes; lane++)); do
    (
      trap - INT # a background shell starts out deaf to Ctrl-C
      export LMKIT_THREADS=1
      for ((i = lane; i < ${#items[@]}; i += lanes)); do "$1" "${items[i]}"; done
    ) &
    pids+=($!)
  done
  for i in "${pids[@]}"; do wait "$i" || failed=1; done
  return "$failed"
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
  local name family names=()
  for name in $(printf '%s\n' "${rows[@]}" | tr + '\n' | awk '!seen[$0]++'); do
    family=$(lmkit config "$(conf "$name")" --key family)
    if [[ $family == "$1" ]]; then names+=("$name"); fi
  done
  each train_model "${names[@]}"
}

# mix_model A+B: with weights fitted on the held-out text.
mix_model() {
  local parts
  IFS=+ read -ra parts <<<"$1"
  job "$exp/$1/mix.log" lmkit mix "${parts[@]/#/"$exp"/}" --dev "$data/lm/valid.txt" --out "$exp/$1"
}

# mix_models: each mixture in --models.
mix_models() {
  local name names=()
  for name in "${rows[@]}"; do if [[ $name == *+* ]]; then names+=("$name"); fi; done
  each mix_model "${names[@]}"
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
  local set arguments=("$@")
  # shellcheck disable=SC2317,SC2329 # called by each
  with_model() { rescore_row "$1" "${arguments[@]}" --lm "$exp/$1"; }
  rescore_row first_pass "$1" "$2"
  each with_model "${rows[@]}"
  for set in $2; do
    job "$exp/oracle/decode_$set/oracle.log" lmkit oracle "$1/$set" "$data/$set/text" \
      --out "$exp/oracle/decode_$set"
  done
}

# perplexities MODEL: on each of $texts; also with the state carried, if it was trained that way.
perplexities() {
  local text ppl
  for text in $texts; do
    ppl=(lmkit ppl "$exp/$1" "$data/lm/$text.txt" --json)
    save "$exp/$1/ppl_$text.json" "${ppl[@]}"
    if grep -q '"context": "carry"' "$exp/$1/lmkit.json"; then
      save "$exp/$1/ppl_${text}_carried.json" "${ppl[@]}" --context carry
    fi
  done
}

# score_sets "TEXT..." "SET...": perplexities on $data/lm/TEXT.txt, WERs, curves and the table.
score_sets() {
  local texts=$1 text set curves=("$exp"/*/curve.jsonl)
  if [[ -f ${curves[0]} ]]; then lmkit plot "${curves[@]%/*}" --out "$exp/curves.png"; fi
  if [[ -f $exp/first_pass/lmkit.json ]]; then perplexities first_pass; fi
  each perplexities "${rows[@]}"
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
