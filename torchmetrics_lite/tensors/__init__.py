"""Helpers that know no metric: devices, inputs, the screening of bad values, parts, tiles, and atomic writes."""
