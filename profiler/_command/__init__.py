"""The `tml-profile` command: its options and its limits."""
