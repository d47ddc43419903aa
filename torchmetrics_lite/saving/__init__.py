"""Saved state: state dicts, a model's checkpoint, and pickles. It opens what every earlier release has saved."""
