# The medium LSTM of Zaremba et al. (2014): a rate of 1 and a clip of 5 over 35 steps.
base: lstm_2x200
network: {hidden: 650, init: 0.05, dropout: 0.5}
batch: {steps: 35}
optimizer: {rate: 35, clip: 0.142857}
schedule: {epochs: 39, hold: 6, decay: 0.833333}
quick:
  network: {dropout: 0.1}
