#!/usr/bin/env bash
# Switchboard: the table of Liu et al. (2018). With no lattices it has perplexities only.

swbd=https://www.openslr.org/resources/5/switchboard_word_alignments.tar.gz # or your copy
text=""         # in place of --swbd, a directory with ready-made {train,dev,test}.text
fisher=""       # Fisher English transcripts, for a second 4-gram
eval2000=""     # the references, LDC2002T43
acronyms=dotted # dotted (Kaldi's i._b._m.) or split (ESPnet's i b m), as in your lattices
dev_hyps=""     # lattices of Kaldi's train_dev to tune on; without them, eval is cross-validated
eval_hyps=""    # lattices of eval2000, or else of the ready-made test set
old_lm=""       # the LM in Kaldi lattices: an ARPA file, G.fst, G.carpa or lang directory
words=""        # their words.txt, if it is not near them
rnns="rnn_sgd rnn_lbfgs rnn_sgd+rnn_lbfgs"
models="$rnns kn4 kn4+rnn_sgd kn4+rnn_lbfgs kn4+rnn_sgd+rnn_lbfgs" # names from conf/; a+b combines
# shellcheck source=utils/recipe.sh
. "$(dirname "$0")/utils/recipe.sh"

training_text() { if [[ $1 == *_fisher ]]; then echo fisher; else echo train; fi; }

if stage 1 "Prepare text"; then
  "$recipe/local/prepare.py" "$data" --swbd "$swbd" --text "$text" --fisher "$fisher" \
    --eval2000 "$eval2000" --acronyms "$acronyms"
fi
if [[ -d $data/test && ! -d $data/eval2000 ]]; then reported="test"; else reported=eval2000; fi
if default_rows && [[ -f $data/lm/fisher.txt ]]; then
  rows+=(kn4+kn4_fisher kn4+kn4_fisher+rnn_sgd+rnn_lbfgs)
fi
first_pass=(dev "$dev_hyps" "$reported" "$eval_hyps" old_lm "$old_lm" words "$words")
if stage 2 "First pass"; then import_first_pass; fi
if stage 3 "N-grams"; then train_models ngram; fi
if stage 4 "RNN LMs"; then train_models neural; fi
if stage 5 "Random fields"; then train_models trf; fi
if stage 6 "Interpolate"; then mix_models; fi
if stage 7 "Rescore"; then rescore_sets "$data/hyps" "dev $reported"; fi
if stage 8 "Score and report"; then
  hub5=(--preset hub5 --glm "$data/eval2000/glm")
  score_set eval2000 "${hub5[@]}"
  score_set eval2000/swbd "${hub5[@]}" --subset sw
  score_set eval2000/callhm "${hub5[@]}" --subset en
  score_sets "valid test" "dev test"
fi
