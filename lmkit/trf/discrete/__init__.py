"""Random fields over word and class patterns."""
