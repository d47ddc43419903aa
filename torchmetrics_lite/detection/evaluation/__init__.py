"""From the stored columns to matches, precision and recall."""
