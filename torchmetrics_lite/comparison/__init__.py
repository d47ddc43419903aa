"""Where a model does well or badly, and whether it is better than another."""
