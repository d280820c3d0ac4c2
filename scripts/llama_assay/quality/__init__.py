"""The stages that look at what a model holds and at what it computes."""
