"""Running arms: their probes, and the rounds of a measurement."""
