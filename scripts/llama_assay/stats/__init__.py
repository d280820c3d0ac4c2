"""The statistics: pure functions of numbers."""
