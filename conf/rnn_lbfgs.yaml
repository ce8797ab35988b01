# The same network, trained by L-BFGS with hidden-space pairs for a fixed number of epochs.
family: neural
network: {cell: sigmoid, hidden: 512}
batch: {streams: 128, steps: 16}
optimizer: {name: lbfgs, pairs: hidden, history: 4, rate: 0.005, momentum: 0.7}
schedule: {name: linear, epochs: 4, hold: 2}
quick:
  network: {hidden: 128}
  output: {loss: sampled, samples: 500}
  batch: {streams: 64}
  optimizer: {rate: 0.01}
  schedule: {epochs: 3, hold: 1.5}
