"""Looking after a host and a store: what is wrong, what is unused, and where a figure is from."""
