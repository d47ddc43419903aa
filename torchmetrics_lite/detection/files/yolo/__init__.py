"""YOLO's labels, and the results that are held against them."""
