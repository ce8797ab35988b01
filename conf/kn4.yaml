# Interpolated modified Kneser-Ney. The keys are listed in docs/ngrams.md.
family: ngram
order: 4
