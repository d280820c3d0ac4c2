"""From a study, its files and the host's facts to the jobs that it needs."""
