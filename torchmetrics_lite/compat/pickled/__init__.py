"""Objects that torchmetrics has pickled, in any of its releases from 0.11 on, and whose classes are now ours.

states    gives their states to a metric
options   builds a built-in metric from their attributes
objects   turns their attributes into those of our metric or collection
lookup    finds ours for the classes and functions of torchmetrics that a pickle names
"""
