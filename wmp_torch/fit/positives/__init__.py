"""The fit for positives alone. Unlabelled nodes are what they are compared with, and are never evidence."""
