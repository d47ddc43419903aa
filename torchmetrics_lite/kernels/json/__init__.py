"""Scanning JSON straight into columns."""
