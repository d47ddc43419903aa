"""What is made from the classes of metrics: docstrings, signatures and exports."""
