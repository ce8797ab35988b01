#!/usr/bin/env bash
# LibriSpeech: rescoring the n-best lists of an ESPnet decode directory.

librispeech=""              # the references: the corpus, ESPnet's data/, or SET.text files
lm_text=""                  # training text, such as librispeech-lm-norm.txt.gz
decode=""                   # ESPnet's decode directory, which holds one for each set
sets="dev_other test_other" # the first is held out in training, and tunes the weights
models="kn3 kn5 rnn_lbfgs kn5+rnn_lbfgs" # names from conf/; a+b combines
# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/utils/recipe.sh"

read -ra names <<<"$sets"
for name in "${names[@]}"; do first_pass+=("$name" "${decode:+$decode/$name}"); done
if stage 1 "Prepare text"; then
  "$recipe/local/prepare.py" "$data" "${names[@]}" --librispeech "$librispeech" --lm-text "$lm_text"
fi
if stage 2 "First pass"; then import_first_pass; fi
if stage 3 "N-grams"; then train_models ngram; fi
if stage 4 "RNN LMs"; then train_models neural; fi
if stage 5 "Random fields"; then train_models trf; fi
if stage 6 "Interpolate"; then mix_models; fi
if stage 7 "Rescore"; then rescore_sets "$data/hyps" "$sets"; fi
if stage 8 "Score and report"; then score_sets "valid $sets" "$sets"; fi
