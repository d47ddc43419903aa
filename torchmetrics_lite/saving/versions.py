"""The version of saved state. docs/saved-state.md says what each holds."""

FORMAT_VERSION = 3


def check_version(version: int) -> None:
    """Refuse saved state that this release cannot read."""
    if not 1 <= version <= FORMAT_VERSION:
        raise ValueError(
            f"the saved state has format version {version}, and this release reads 1 to {FORMAT_VERSION}. "
            "Upgrade torchmetrics-lite."
        )
