"""The command-line edge, with one module per command."""
