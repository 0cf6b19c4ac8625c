"""The columns that describe a node: its features, and what lies around it."""
