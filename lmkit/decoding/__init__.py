"""A first pass for users who have none: audio to lattices, with pocketsphinx."""
