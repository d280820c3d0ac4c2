"""What a plan is made of: the records and tools that drivers and stages plan with."""
