"""Each family's statistic as torchmetrics' states, and back. Importing this registers them with `views.naming`."""

from torchmetrics_lite.compat.namings import classification, others, regression  # noqa: F401
