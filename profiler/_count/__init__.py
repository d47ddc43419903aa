"""What an operator costs, from its arguments alone."""
