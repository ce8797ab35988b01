#!/usr/bin/env bash
# Language models on your own corpus. With no hypotheses the table has perplexities only.

corpus=""    # what local/prepare.py reads: to begin with, a directory with {train,dev,test}.text
dev_hyps=""  # lattices or n-best lists to tune on; without them, test is cross-validated
test_hyps="" # those to report on
old_lm=""    # the LM in Kaldi lattices: an ARPA file, G.fst, G.carpa or lang directory
words=""     # their words.txt, if it is not near them
models="kn4 rnn_lbfgs kn4+rnn_lbfgs" # names from conf/; a+b combines
# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/utils/recipe.sh"

first_pass=(dev "$dev_hyps" test "$test_hyps" old_lm "$old_lm" words "$words")
if stage 1 "Prepare text"; then "$recipe/local/prepare.py" "$corpus" "$data"; fi
if stage 2 "First pass"; then import_first_pass; fi
if stage 3 "N-grams"; then train_models ngram; fi
if stage 4 "RNN LMs"; then train_models neural; fi
if stage 5 "Random fields"; then train_models trf; fi
if stage 6 "Interpolate"; then mix_models; fi
if stage 7 "Rescore"; then rescore_sets "$data/hyps" "dev test"; fi
if stage 8 "Score and report"; then score_sets "valid test" "dev test"; fi
