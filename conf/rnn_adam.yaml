# A control for rnn_lbfgs: the same network, batch and schedule, without the curvature pairs.
base: rnn_lbfgs
optimizer: {name: adam, rate: 0.008}
quick:
  optimizer: {rate: 0.016}
