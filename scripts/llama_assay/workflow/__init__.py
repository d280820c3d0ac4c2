"""Where the package meets Snakemake: what the rules ask while parsing, and what a job runs."""
