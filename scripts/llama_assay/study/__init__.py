"""Reading and checking what users write: the study file and its patches."""
