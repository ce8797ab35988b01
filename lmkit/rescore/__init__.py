"""Applying models to hypotheses, and tuning the weights of their scores."""
