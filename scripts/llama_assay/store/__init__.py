"""The content-addressed store: keys, manifests, and the layout of the results folder."""
