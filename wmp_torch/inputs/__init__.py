"""The arguments of `classify`, checked before any work and brought to one form."""
