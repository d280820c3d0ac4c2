"""Counting entries into kernels, in runs of their own that are never timed."""
