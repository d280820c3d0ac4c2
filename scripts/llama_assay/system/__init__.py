"""The machine: its facts, its locks and its processes."""
