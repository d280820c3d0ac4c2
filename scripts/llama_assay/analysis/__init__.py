"""From stored artifacts to findings. Nothing here starts a program."""
