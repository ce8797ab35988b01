#!/usr/bin/env bash
# Language models on the Penn Treebank, tested by rescoring lattices of synthetic speech.

# The seven rows of Liu et al. (2018), then two controls: Adam, and two SGD seeds mixed.
liu="rnn_sgd rnn_lbfgs rnn_sgd+rnn_lbfgs kn4 kn4+rnn_sgd kn4+rnn_lbfgs kn4+rnn_sgd+rnn_lbfgs"
controls="rnn_adam rnn_sgd+rnn_sgd_seed2"

ptb="" # a directory with your own ptb.{train,valid,test}.txt; else it is downloaded
models="kn5 $liu $controls" # names from conf/; a+b is a mixture
# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/utils/recipe.sh"

if stage 1 "Prepare text"; then "$recipe/local/prepare.py" "$data" --ptb "$ptb"; fi
if stage 2 "First pass: the bigram in the bundled lattices"; then train_model first_pass; fi
if stage 3 "N-grams"; then train_models ngram; fi
if stage 4 "RNN LMs"; then train_models neural; fi
if stage 6 "Interpolate"; then mix_models; fi
if stage 7 "Rescore"; then rescore_sets "$recipe/lattices" "dev eval" --old-lm "$exp/first_pass"; fi
if stage 8 "Score and report"; then
  cp "$recipe/local/notes.md" "$exp"
  score_sets "valid test" "dev eval"
fi
