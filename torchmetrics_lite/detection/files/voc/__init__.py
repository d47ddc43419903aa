"""Pascal VOC's annotations, and results in text."""
