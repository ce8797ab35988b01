# The like-for-like test of the paper: pairs from consecutive batches over all the parameters,
# under the same newbob schedule as rnn_sgd.
base: rnn_lbfgs
optimizer: {pairs: parameters, history: 3, rate: 0.003, momentum: 0}
schedule: {name: newbob, epochs: 30, hold: 0}
quick:
  optimizer: {rate: 0.005}
  schedule: {epochs: 4, hold: 0}
