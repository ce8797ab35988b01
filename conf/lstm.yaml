# The LSTM to use: tied, heavily regularised, and trained with its state carried.
family: neural
network:
  cell: lstm
  hidden: 640
  init: 0.05
  bias: true
  tied: true
  dropout: 0.5
  variational: true
  word_dropout: 0.1
  weight_dropout: 0.35
output: {loss: sampled, samples: 1000, full_share: 0.02, size_penalty: 3, change_penalty: 1}
batch: {streams: 48, steps: 40, context: carry, shift: true}
optimizer: {name: adam, rate: 0.007, momentum: 0.6, weight_decay: 0.05, clip: 1}
schedule: {name: linear, epochs: 42, hold: 18, average: 1}
cache: 500
quick:
  network: {hidden: 128, dropout: 0.05, word_dropout: 0, weight_dropout: 0}
  output: {samples: 500, full_share: 0, size_penalty: 0}
  optimizer: {rate: 0.015}
  schedule: {epochs: 3, hold: 1.5}
