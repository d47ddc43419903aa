"""Drawing results with matplotlib, which is imported at the first drawing."""
