"""What exists only so that code written for torchmetrics runs. Nothing here imports torchmetrics."""
