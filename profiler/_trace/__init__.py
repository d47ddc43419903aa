"""Running a model under watch, which yields a record of each operator call."""
