"""Commands that search. Each is a loop over `run(study)`, around a pure strategy."""
