# The sigmoid RNN of Liu et al. (2018), trained by SGD with momentum under newbob.
# The keys are listed in docs/neural.md.
family: neural
network: {cell: sigmoid, hidden: 512}
batch: {streams: 32, steps: 8}
optimizer: {name: sgd, rate: 4.5, momentum: 0.9, clip: 0.3}
schedule: {name: newbob}
seed: 3  # not that of the models that it is mixed with
quick:
  network: {hidden: 128}
  output: {loss: sampled, samples: 500}
  batch: {streams: 64, steps: 10}
  optimizer: {rate: 10}
  schedule: {name: linear, epochs: 4, hold: 1.5}
