"""llama-assay. Its public surface is the command line, the study file and the results folder."""

__version__ = "0.3.0"
