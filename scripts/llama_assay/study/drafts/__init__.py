"""The studies that commands write: what they hold, and saving them."""
