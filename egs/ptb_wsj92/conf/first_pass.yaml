# The bigram in the graph cost of the bundled lattices. Changing it makes rescoring wrong.
family: ngram
order: 2
