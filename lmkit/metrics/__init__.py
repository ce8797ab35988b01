"""Perplexity, error rates and significance."""
