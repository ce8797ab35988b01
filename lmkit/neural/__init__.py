"""Recurrent language models: networks, batching, the training loop, optimizers and scoring."""
