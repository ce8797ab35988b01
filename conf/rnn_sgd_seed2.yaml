# A control: mixed with rnn_sgd, it shows what a second model gains with no other optimizer.
base: rnn_sgd
seed: 2
