# A neural random field trained by NCE, as a residual on an LSTM that is trained first.
family: trf-neural
method: nce
reference: {base: lstm_1x400}
potential: {name: bilstm, hidden: 128}
nce: {noise: reference, real_share: 1}
proposal: {hidden: 128, rate: 0.005}
rate: 0.003
epochs: 4
quick:
  potential: {hidden: 64}
  epochs: 1
