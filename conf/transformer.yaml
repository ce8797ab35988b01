# A small causal Transformer, with tied embeddings.
family: neural
network:
  cell: transformer
  hidden: 256
  layers: 3
  heads: 4
  window: 32
  init: 0.05
  bias: true
  tied: true
  dropout: 0.2
  inner_dropout: 0.15
  word_dropout: 0.05
output: {loss: sampled, samples: 1000}
batch: {streams: 64, steps: 32}
optimizer: {name: adam, rate: 0.004, momentum: 0.9, weight_decay: 0.15, clip: 1}
schedule: {name: linear, epochs: 12, hold: 4}
quick:
  network: {hidden: 96, layers: 2, dropout: 0, inner_dropout: 0, word_dropout: 0}
  output: {samples: 500}
  optimizer: {rate: 0.008}
  schedule: {epochs: 3, hold: 1.5}
