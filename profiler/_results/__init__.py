"""Results as plain data, and as text and files."""
