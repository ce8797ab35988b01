# The small LSTM of Zaremba et al. (2014). Their loss is summed over the unrolled steps and ours
# is a mean, so their rate of 1 is multiplied by the steps, and their clip of 5 divided by them.
family: neural
network: {cell: lstm, layers: 2, hidden: 200, init: 0.1, bias: true}
batch: {streams: 20, steps: 20, context: carry}
optimizer: {name: sgd, rate: 20, clip: 0.25}
schedule: {name: steps, epochs: 13, hold: 4, decay: 0.5}
quick:
  network: {hidden: 128}
  output: {loss: sampled, samples: 500}
  schedule: {name: linear, epochs: 2, hold: 1}
