# One pass over a large text needs little regularising.
base: lstm
vocab_size: 200000
network: {hidden: 400, shortlist: 40000, dropout: 0, word_dropout: 0, weight_dropout: 0}
output: {full_share: 0, size_penalty: 0, change_penalty: 0}
batch: {streams: 64, steps: 32}
optimizer: {rate: 0.005, momentum: 0.8, weight_decay: 0.02}
schedule: {epochs: 1, hold: 0.3, average: 0}
quick:
  vocab_size: 30000
  schedule: {epochs: 1, hold: 0.3}
