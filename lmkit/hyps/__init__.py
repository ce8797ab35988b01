"""Lattices and n-best lists: the two types, their algorithms, and a module for each file format."""
