"""`llama-assay tune`: the fastest settings that keep a model's quality."""
