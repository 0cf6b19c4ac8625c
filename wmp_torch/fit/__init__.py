"""Turns labels into sources of evidence, and weighs those on held-out labels. `pipeline` has the stages."""
