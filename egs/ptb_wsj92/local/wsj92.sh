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

# as_the_authors ROW: an unknown word gets all of P(<unk>), the parts of a row weigh the same, and
# the LM scale is the best of ten on the very lists that are scored.
as_the_authors() {
  local part options=() lists out=$exp/$1/decode_wsj92_authors
  lists=$(imported "$data/hyps/wsj92")
  if [[ $1 != first_pass ]]; then
    for part in ${1//+/ }; do options+=(--lm "$exp/$part"); done
  fi
  job "$out/rescore.log" lmkit rescore "$lists" "${options[@]}" --unk-words 1 --tune "$lists" \
    --tune-ref "$data/wsj92/text" --grid 0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1.0 --out "$out"
}

# rescore_wsj92: cross-validated, then as the authors did. The lists hold some 6M words, so the
# default quick run leaves its networks out.
rescore_wsj92() {
  local rows=("${rows[@]}")
  if default_rows && [[ $size == quick ]]; then rows=(kn5); fi
  rescore_sets "$data/hyps" wsj92
  each as_the_authors first_pass "${rows[@]}"
}
