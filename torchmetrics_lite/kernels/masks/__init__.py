"""The overlaps of masks."""
