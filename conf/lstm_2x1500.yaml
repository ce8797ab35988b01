# The large LSTM of Zaremba et al. (2014): a rate of 1 and a clip of 10 over 35 steps.
base: lstm_2x650
network: {hidden: 1500, init: 0.04, dropout: 0.65}
optimizer: {clip: 0.285714}
schedule: {epochs: 55, hold: 14, decay: 0.869565}
