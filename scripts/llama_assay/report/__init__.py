"""Findings as tables, as a Markdown report, and as lines for a terminal."""
