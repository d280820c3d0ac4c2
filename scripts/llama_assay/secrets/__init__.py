"""Access tokens and passwords: telling them, and keeping them out of every file."""
