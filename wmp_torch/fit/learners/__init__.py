"""Models that map columns to class scores. Each is fitted once for each run, on the labels that the run sees."""
