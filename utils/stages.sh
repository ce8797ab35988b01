# shellcheck shell=bash disable=SC2154 # recipe.sh sets the options
# shellcheck disable=SC2034 # jobs.sh reads gpus
# The work of stages 2 to 8. Each lmkit command skips what is unchanged, so these just call them.

declare -A families
imported_now="" # where stage 2 of this run put its links

# Pairs of NAME PATH that a recipe may set: each set's hypotheses, the one to tune on first, and
# old_lm and words for those options of lmkit rescore. An empty path means that there is none.
first_pass=()

# link_first_pass NAME PATH...: as $data/hyps/NAME, where later runs find them without the options.
link_first_pass() {
  local target
  while (($#)); do
    if [[ $2 ]]; then
      [[ -e $2 ]] || fail "$2: no such file or directory, for the first pass's $1."
      [[ $1 == old_lm || $1 == words || -f $data/$1/text ]] ||
        fail "$2 has no references in $data/$1/text. Give stage 1 the corpus of $1; see --help."
      if [[ $2 == /* ]]; then target=$2; else target=$PWD/$2; fi
      mkdir -p "$data/hyps"
      ln -sfn "$target" "$data/hyps/$1"
    fi
    shift 2
  done
}

# import_first_pass: link $first_pass in place of any earlier one, and try it before slow work.
import_first_pass() {
  local all="" rows=() link i
  for link in "$data"/hyps/*; do if [[ -L $link ]]; then rm "$link"; fi; done
  for ((i = 0; i < ${#first_pass[@]}; i += 2)); do
    if [[ ! ${first_pass[i]} =~ ^(old_lm|words)$ ]]; then all+=" ${first_pass[i]}"; fi
  done
  rescore_sets "$data/hyps" "$all"
  imported_now=$data/hyps
}

# imported PATH: where the user keeps it, since words.txt is looked for beside that.
imported() {
  if [[ -L $1 && $(readlink "$1") == /* ]]; then readlink "$1"; else printf %s "$1"; fi
}

# conf MODEL: the recipe's own YAML file for a model, or else its name in lmkit's conf/.
conf() {
  if [[ -f $recipe/conf/$1.yaml ]]; then echo "$recipe/conf/$1.yaml"; else echo "$1"; fi
}

# training_text MODEL: its name in $data/lm. A recipe may define this again.
training_text() {
  echo train
}

# train_model MODEL: with $data/lm/valid.txt held out, and the words of any vocab.txt there.
train_model() {
  local program=(lmkit) options=() gpus=0 vocab=$data/lm/vocab.txt
  if [[ ${families[$1]-} == *neural ]]; then gpus=$ngpu; fi
  if ((gpus > 1)); then program=(torchrun --standalone --nproc-per-node "$gpus" -m lmkit); fi
  if [[ -f $vocab ]] && ! lmkit config "$(conf "$1")" --size "$size" |
    grep -E '^(vocab|vocab_size|min_count|subwords):' >/dev/null; then
    options=(--set "vocab='${vocab//\'/\'\'}'")
  fi
  job "$exp/$1/train.log" "${program[@]}" train "$(conf "$1")" --size "$size" "${options[@]}" \
    --train "$data/lm/$(training_text "$1").txt" --dev "$data/lm/valid.txt" --out "$exp/$1"
}

# split_row ROW: sets `parts` to its models, `mixture` to them joined, and `extras` to the options
# of lmkit rescore that +context and +mbr stand for.
split_row() {
  local part
  parts=() extras=()
  for part in ${1//+/ }; do
    case $part in
      context) extras+=(--context carry) ;;
      mbr) extras+=(--mbr) ;;
      *) parts+=("$part") ;;
    esac
  done
  mixture=$(IFS=+ && echo "${parts[*]}")
}

# combinations: the distinct rows, less any +context and +mbr, and less the first pass.
combinations() {
  local row parts mixture extras
  for row in "${rows[@]}"; do split_row "$row" && echo "$mixture"; done |
    awk '$0 != "first_pass" && !seen[$0]++'
}

# train_models ngram|neural|trf: each such model in --models, alone or as part of a row.
train_models() {
  local name names=()
  for name in $(combinations | tr + '\n' | awk '!seen[$0]++'); do
    if [[ ${pretrained[$name]-} ]]; then continue; fi
    families[$name]=${families[$name]:-$(lmkit config "$(conf "$name")" --key family)}
    if [[ ${families[$name]%%-*} == "$1" ]]; then names+=("$name"); fi
  done
  each train_model "${names[@]}"
}

# whole_sentences ROW: whether a part of it is a random field, a backward model or pretrained.
whole_sentences() {
  local part
  for part in ${1//+/ }; do
    if [[ ${pretrained[$part]-} ]]; then return; fi
    if grep -qsE '"family": "(trf-|backward)' "$exp/$part/lmkit.json"; then return; fi
  done
  return 1
}

# mix_model A+B: with weights fitted on the held-out text.
mix_model() {
  local parts
  IFS=+ read -ra parts <<<"$1"
  job "$exp/$1/mix.log" lmkit mix "${parts[@]/#/"$exp"/}" --dev "$data/lm/valid.txt" --out "$exp/$1"
}

# mix_models: each mixture in --models. A model of whole sentences has no probabilities of words
# to mix, so the parts of a row with one are separate features in rescoring.
mix_models() {
  local name names=()
  for name in $(combinations); do
    if [[ $name == *+* ]] && ! whole_sentences "$name"; then names+=("$name"); fi
  done
  each mix_model "${names[@]}"
}

# rescore_command ROW SET: sets `command` and `out`, for rescore_sets and with its variables.
rescore_command() {
  local part parts mixture extras segments
  command=(lmkit rescore "$(imported "$from/$2")" "${spelling[@]}") out=$exp/$1/decode_$2
  split_row "$1"
  command+=("${extras[@]}")
  if [[ $mixture == first_pass ]]; then return; fi
  if ! whole_sentences "$mixture"; then parts=("$mixture"); fi
  command+=("${options[@]}")
  for part in "${parts[@]}"; do command+=(--lm "${pretrained[$part]:-$exp/$part}"); done
  segments=$data/$2/segments
  if [[ ${extras[*]} == *carry* && -f $segments ]]; then command+=(--segments "$segments"); fi
}

# tune_row ROW: on the tuning set, or where there is none, by cross-validation within each set.
tune_row() {
  local set command out
  for set in ${tuning:-"${present[@]}"}; do
    rescore_command "$1" "$set"
    if [[ $tuning ]]; then
      command+=(--tune "$(imported "$from/$set")" --tune-ref "$data/$set/text")
    else
      command+=(--cross-validate "$data/$set/text")
    fi
    job "$out/rescore.log" "${command[@]}" --out "$out"
  done
}

# apply_row ROW: the tuned weights on the other sets, as --nj jobs if that is given.
apply_row() {
  local set command out shards index=JOB
  for set in "${present[@]:1}"; do
    rescore_command "$1" "$set"
    command+=(--weights "$exp/$1/decode_$tuning/weights.yaml")
    if ((${nj:-1} < 2)); then
      job "$out/rescore.log" "${command[@]}" --out "$out"
      continue
    fi
    # A launcher replaces this name wherever it stands, so no path may have it.
    while [[ "$PWD ${command[*]} $out $(plain_log "$out")" == *"$index"* ]]; do index+=N; done
    LMKIT_THREADS=1 job "$index=1:$nj" "$out/log/rescore.$index.log" \
      "${command[@]}" --shard "$index/$nj" --out "$out/split/$index"
    mapfile -t shards < <(seq "$nj")
    gpus=0 job "$out/log/merge.log" lmkit merge "${shards[@]/#/"$out"/split/}" --out "$out"
  done
}

# rescore_sets HYPS_DIR "DEV SET..." OPTION...: the first pass, every row and the oracle, on those
# sets that HYPS_DIR has. Weights are tuned on DEV if there are others; else cross-validated.
rescore_sets() {
  local from=$1 options=("${@:3}") named set present=() tuning="" spelling=() row
  local rows=("${rows[@]}")
  link_first_pass "${first_pass[@]}"
  read -ra named <<<"$2"
  for set in "${named[@]}"; do
    if [[ -e $from/$set || -L $from/$set ]]; then present+=("$set"); fi
  done
  if ((${#present[@]} == 0)); then
    if ((${#rows[@]})); then echo "      There are no hypotheses, so only perplexities follow."; fi
    return
  fi
  if ((${#present[@]} > 1)) && [[ ${present[0]} == "${named[0]}" ]]; then tuning=${present[0]}; fi
  if [[ -L $from/words ]]; then spelling=(--words "$(imported "$from/words")"); fi
  if [[ -L $from/old_lm ]]; then options+=(--old-lm "$(imported "$from/old_lm")"); fi
  if [[ $from != "$imported_now" ]]; then rows=(first_pass "${rows[@]}"); fi
  each tune_row "${rows[@]}"
  if [[ $tuning ]] && ((${nj:-1} < 2)); then
    each apply_row "${rows[@]}"
  elif [[ $tuning ]]; then
    for row in "${rows[@]}"; do apply_row "$row"; done
  fi
  if [[ $from == "$imported_now" ]]; then return; fi
  for set in "${present[@]}"; do
    gpus=0 job "$exp/oracle/decode_$set/oracle.log" lmkit oracle "$(imported "$from/$set")" \
      "$data/$set/text" "${spelling[@]}" --out "$exp/oracle/decode_$set"
  done
}

# perplexities MODEL: on each of $texts; also with the state carried, if it was trained that way.
perplexities() {
  local text ppl
  if [[ $1 == *+* || ${pretrained[$1]-} ]] && whole_sentences "$1"; then return; fi
  for text in $texts; do
    if [[ ! -f $data/lm/$text.txt ]]; then continue; fi
    ppl=(lmkit ppl "$exp/$1" "$data/lm/$text.txt" --json)
    save "$exp/$1/ppl_$text.json" "${ppl[@]}"
    if grep -q '"context": "carry"' "$exp/$1/lmkit.json" && ! whole_sentences "$1"; then
      save "$exp/$1/ppl_${text}_carried.json" "${ppl[@]}" --context carry
    fi
  done
}

# score_set SET[/SUBSET] OPTION...: each row's decode_SET/wer[_SUBSET], by lmkit wer with these
# options. The reference is $data/SET/stm if there is one.
score_set() {
  local set=${1%/*} result=wer options=("${@:2}")
  local reference=$data/$set/text found=("$exp"/*/"decode_$set/text")
  if [[ ! -f $reference || ! -f ${found[0]} ]]; then return; fi
  if [[ $1 == */* ]]; then result=wer_${1#*/}; fi
  if [[ -f $data/$set/stm ]]; then reference=$data/$set/stm; fi
  # shellcheck disable=SC2317,SC2329 # called by each
  score_row() {
    local aligned=()
    if [[ $result == wer ]]; then aligned=("--alignments=${1%/*}/alignments.json"); fi
    save "${1%/*}/$result" lmkit wer "$reference" "$1" "${options[@]}" "${aligned[@]}" \
      --against "$exp/first_pass/decode_$set/text"
  }
  each score_row "${found[@]}"
}

# score_sets "TEXT..." "SET...": perplexities on $data/lm/TEXT.txt, WERs, curves and the table.
score_sets() {
  local texts=$1 set file names curves=("$exp"/*/curve.jsonl)
  if [[ -f ${curves[0]} ]]; then lmkit plot "${curves[@]%/*}" --out "$exp/curves.png"; fi
  if [[ -f $exp/first_pass/lmkit.json ]]; then perplexities first_pass; fi
  mapfile -t names < <(combinations)
  each perplexities "${names[@]}"
  for set in ${2-}; do score_set "$set"; done
  for file in "$recipe"/local/{notes.md,published.csv}; do
    if [[ -f $file ]]; then cp "$file" "$exp"; fi
  done
  echo
  lmkit report "$exp"
}
