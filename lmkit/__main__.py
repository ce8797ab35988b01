"""`python -m lmkit`, which is how torchrun starts the command."""

from lmkit.cli.main import main

main()
