"""Operators on boxes: formats, overlaps, losses and suppression."""
