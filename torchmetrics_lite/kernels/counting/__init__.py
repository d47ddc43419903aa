"""Counting true against predicted classes."""
