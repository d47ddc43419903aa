"""Overlap, suppression and matching of boxes, and the curves of matched detections."""
