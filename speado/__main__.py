"""`python -m speado` is the `speado` command."""

from speado.cli.app import main

main()
