"""thop's rules for the layers of vision models."""
