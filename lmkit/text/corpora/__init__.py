"""Corpora as they are distributed, read into the text that recipes train on."""
