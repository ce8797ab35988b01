# A small LSTM that reads each sentence from its end, as one more feature in rescoring.
base: lstm_1x400
backward: true
