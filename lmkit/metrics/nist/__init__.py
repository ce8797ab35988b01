"""Scoring as NIST's tools do it: their file formats, text rules and alignment."""
