"""Models by name, and many models in one table."""
