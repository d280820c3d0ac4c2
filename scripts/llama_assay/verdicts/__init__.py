"""The statistics and the judge: pure functions, which touch no file and no process."""
