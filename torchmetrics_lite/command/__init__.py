"""The `tml-eval` command."""
