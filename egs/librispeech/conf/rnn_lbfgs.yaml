# Books have too many words for an output each, and enough text for fewer epochs.
base: rnn_lbfgs
vocab_size: 200000
network: {shortlist: 20000}
quick:
  vocab_size: 30000
  schedule: {epochs: 1, hold: 0.5}
