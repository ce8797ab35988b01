# shellcheck shell=bash disable=SC2154 # utils/recipe.sh sets the options
# What the table of Wang and Ou (2017) needs beyond the common stages.

# add_lstm_rows: the small LSTM, and the paper's combinations with the largest one in exp/.
add_lstm_rows() {
  local width lstm=lstm_2x200
  rows+=("$lstm")
  for width in 650 1500; do
    if grep -qs "\"hidden\": $width," "$exp/lstm_2x$width/lmkit.json"; then
      lstm=lstm_2x$width
      rows+=("$lstm")
    fi
  done
  rows+=("kn5+$lstm" "trf_nce+$lstm")
}

# import_wsj92: download the lists or find the user's; with neither, there are none.
import_wsj92() {
  local lists
  lists=$("$recipe/local/wsj92.py" "$wsj92" "$data")
  # shellcheck disable=SC2034 # read by import_first_pass
  first_pass=(wsj92 "$lists")
  import_first_pass
}

# rescore_lists ROW: as the authors did. The row replaces the first pass's LM, its parts weigh the
# same, and an unknown word gets all of P(<unk>). They chose the LM scale on the very lists that
# they scored; decode_wsj92 has it cross-validated. They had no +context or +mbr.
rescore_lists() {
  local part parts mixture extras lists references=$data/wsj92/text out=$exp/$1/decode_wsj92
  split_row "$1"
  if ((${#extras[@]})); then return; fi
  lists=$(imported "$data/hyps/wsj92")
  local command=(lmkit rescore "$lists" --unk-words 1 --grid "$(echo 0.{1..9} 1.0 | tr ' ' ,)")
  if [[ $mixture != first_pass ]]; then # stage 2 has cross-validated that
    for part in "${parts[@]}"; do command+=(--lm "${pretrained[$part]:-$exp/$part}"); done
    job "$out/rescore.log" "${command[@]}" --cross-validate "$references" --out "$out"
  fi
  job "${out}_authors/rescore.log" "${command[@]}" --tune "$lists" --tune-ref "$references" \
    --out "${out}_authors"
}

# rescore_wsj92: the lists hold some 6M words, so the default quick run leaves its networks out.
rescore_wsj92() {
  local rows=("${rows[@]}")
  if ((stage > 2)) && [[ -d $wsj92 ]]; then import_wsj92; fi
  if [[ ! -L $data/hyps/wsj92 ]]; then return; fi
  if default_rows && [[ $size == quick ]]; then rows=(kn5 trf_discrete); fi
  each rescore_lists "${rows[@]}" first_pass
}
