"""Wide sums of values, errors and distances."""
