#!/usr/bin/env bash
# Babel Cantonese: the table of Liu et al. (2018). Without that corpus, perplexities on HKCanCor.

babel=""    # IARPA-babel101b-v0.4c
hkcancor="" # a directory with your own FC-*.cha files; else they are downloaded
stm=""      # NIST's reference for the dev set; else the transcripts are
devsub1=""  # a list of dev recordings or utterances to report apart
devsub2=""  # another
dev_hyps="" # lattices of the dev set; the weights are cross-validated
old_lm=""   # the LM in Kaldi lattices: an ARPA file, G.fst, G.carpa or lang directory
words=""    # their words.txt, if it is not near them
rnns="rnn_sgd rnn_lbfgs rnn_sgd+rnn_lbfgs"
models="$rnns kn4 kn4+rnn_sgd kn4+rnn_lbfgs kn4+rnn_sgd+rnn_lbfgs" # names from conf/; a+b combines
# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/utils/recipe.sh"

first_pass=(dev "$dev_hyps" old_lm "$old_lm" words "$words")
if stage 1 "Prepare text"; then
  "$recipe/local/prepare.py" "$data" --babel "$babel" --hkcancor "$hkcancor" --stm "$stm" \
    --devsub1 "$devsub1" --devsub2 "$devsub2"
fi
if stage 2 "First pass"; then import_first_pass; fi
if stage 3 "N-grams"; then train_models ngram; fi
if stage 4 "RNN LMs"; then train_models neural; fi
if stage 5 "Random fields"; then train_models trf; fi
if stage 6 "Interpolate"; then mix_models; fi
if stage 7 "Rescore"; then rescore_sets "$data/hyps" dev; fi
if stage 8 "Score and report"; then
  score_set dev --preset babel --cer
  for list in "$data"/dev/devsub{1,2}; do
    if [[ -f $list ]]; then score_set "dev/${list##*/}" --preset babel --cer --utts "$list"; fi
  done
  score_sets "valid test"
fi
