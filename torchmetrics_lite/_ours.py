"""Telling this package's classes and functions from a user's."""


def is_ours(defined: object) -> bool:
    """Whether a class or a function is of this package, and not a user's."""
    return str(getattr(defined, "__module__", "")).startswith("torchmetrics_lite.")
