#!/usr/bin/env bash
# Language models on the Penn Treebank, tested by rescoring lattices of synthetic speech and, if
# they can be had, the WSJ'92 1000-best lists of Wang and Ou (2017).

# The seven rows of Liu et al. (2018); two controls, Adam and two SGD seeds mixed; random fields.
liu="rnn_sgd rnn_lbfgs rnn_sgd+rnn_lbfgs kn4 kn4+rnn_sgd kn4+rnn_lbfgs kn4+rnn_sgd+rnn_lbfgs"
controls="rnn_adam rnn_sgd+rnn_sgd_seed2"
fields="trf_discrete trf_nce trf_nce+rnn_lbfgs"
spmi=https://raw.githubusercontent.com/wbengine/SPMILM/master

ptb="" # a directory with your own ptb.{train,valid,test}.txt; else it is downloaded
wsj92=$spmi/egs/ptb_wsj0/data/WSJ92-test-data # the lists: a URL, a directory or none
models="kn5 $liu $controls $fields" # names from conf/; a+b combines
# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/utils/recipe.sh"
# shellcheck source=egs/ptb_wsj92/local/wsj92.sh
. "$recipe/local/wsj92.sh"

if default_rows && [[ $size == paper ]]; then add_lstm_rows; fi
if stage 1 "Prepare text"; then "$recipe/local/prepare.py" "$data" --ptb "$ptb"; fi
if stage 2 "First pass: the bundled lattices' bigram, and the WSJ'92 lists"; then
  train_model first_pass
  import_wsj92
fi
if stage 3 "N-grams"; then train_models ngram; fi
if stage 4 "RNN LMs"; then train_models neural; fi
if stage 5 "Random fields"; then train_models trf; fi
if stage 6 "Interpolate"; then mix_models; fi
if stage 7 "Rescore"; then
  rescore_sets "$recipe/lattices" "dev eval" --old-lm "$exp/first_pass"
  rescore_wsj92
fi
if stage 8 "Score and report"; then score_sets "valid test" "dev eval wsj92 wsj92_authors"; fi
