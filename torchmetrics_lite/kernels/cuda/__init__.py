"""What the twins in Triton share: the trial at first use, the walk over a strided batch, and the count of faults."""
