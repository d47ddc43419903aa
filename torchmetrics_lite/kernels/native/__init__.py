"""What all the loops in C++ have in common."""
