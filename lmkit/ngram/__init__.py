"""Back-off n-gram models: counting, Kneser-Ney, ARPA files, interpolation and pruning."""
