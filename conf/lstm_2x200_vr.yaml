# lstm_2x200 with variance regularisation, so that rescoring can skip the softmax's sum.
base: lstm_2x200
output: {variance: 0.5, self_normalized: true}
