"""Merging a BatchNorm into the layer before it: the rule, and the rewriting."""
