"""Finds from the labels what the paper takes as known: the model, the depth, δ, and how far to trust each."""
