# trf_nce without a reference LM, by dynamic NCE (Wang and Ou, SLT 2018).
base: trf_nce
reference: null
potential: {unigram: true, dropout: 0}
nce: {noise: dynamic, ratio: 1, real_share: 0.5}
proposal: {hidden: 128, rate: 0.005}
epochs: 6
