"""Findings as tables, as a page, as Markdown, and as lines for a terminal."""
