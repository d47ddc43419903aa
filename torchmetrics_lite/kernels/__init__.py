"""The few hot primitives, in a folder for each domain.

Each is defined in tensor operations. Its faster twins lie beside it, as `pairs.cpp` does beside `pairs.py`, and
`dispatch` may choose one. NumPy twins work on zero-copy views, where a call costs a fraction of a torch operator's.
"""
