"""The `lmkit` command: argument parsing and nothing else."""
