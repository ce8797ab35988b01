# A neural random field trained by NCE, as a residual on an LSTM that is trained first.
family: trf-neural
method: nce
reference: {base: lstm_1x400}
potential: {name: bilstm, hidden: 200, dropout: 0.3}
nce: {noise: reference, ratio: 3, real_share: 1}
rate: 0.003
epochs: 2
quick:
  potential: {hidden: 64, dropout: 0}
  nce: {ratio: 1}
  rate: 0.006
