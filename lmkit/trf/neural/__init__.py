"""Random fields whose potential is a network."""
