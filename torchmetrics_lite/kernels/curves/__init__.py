"""Sorting, ranking and binning scores."""
