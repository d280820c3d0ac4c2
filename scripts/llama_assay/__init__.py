"""llama-assay. Its public surface is the command line, the study file and the results folder."""

import atexit
import gc

# Starting makes a million objects that last. Searching them for garbage again and again, and once
# more at the exit, would take a fifth of a short run and of each job's start.
gc.set_threshold(200_000)
atexit.register(gc.freeze)

__version__ = "0.3.0"
