"""Sentences, transcripts and vocabularies."""
