"""Stand-ins: a few layers of a large model, with its shapes and types and with random weights."""
