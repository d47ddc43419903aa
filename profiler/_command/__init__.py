"""The `tml-profile` command: its options, its output and its limits."""
