"""`llama-assay bisect`: the commits that made it slower, or wrong."""
