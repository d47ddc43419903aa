"""From JSON straight to columns."""
