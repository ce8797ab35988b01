# The neural random field of Wang and Ou (ASRU 2017): a deep CNN, trained by JSA. The full size
# needs a GPU; trf_nce is the one to use.
family: trf-neural
method: jsa
potential: {name: cnn, embedding: 256, hidden: 128, widths: 10, stack: 3}
proposal: {hidden: 200, batch: 20, rate: 0.001}
jsa: {chains: 10, steps: 10, trials: 10, jump: 2, block: 5, context: 5}
sentences: 1000
rate: 0.0001
epochs: 800
average: 10
quick:
  potential: {embedding: 64, hidden: 64, widths: 5, unigram: true}
  proposal: {hidden: 64, batch: 50, rate: 0.005}
  jsa: {chains: 25, steps: 4}
  sentences: 500
  rate: 0.0005
  epochs: 6
  average: 3
