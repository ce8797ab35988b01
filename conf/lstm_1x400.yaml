# A tied LSTM that trains in minutes. It is the base of trf_nce.
family: neural
network: {cell: lstm, hidden: 400, init: 0.05, bias: true, tied: true, dropout: 0.4}
output: {loss: sampled, samples: 1000}
batch: {streams: 64, steps: 32}
optimizer: {name: adam, rate: 0.006, momentum: 0.8, weight_decay: 0.1, clip: 1}
schedule: {name: linear, epochs: 14, hold: 4}
quick:
  network: {hidden: 128, dropout: 0.1}
  output: {samples: 500}
  optimizer: {rate: 0.015}
  schedule: {epochs: 3, hold: 1.5}
