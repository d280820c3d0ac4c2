"""Snakemake's side of the package, and `run.run`, the one way to run a study."""
