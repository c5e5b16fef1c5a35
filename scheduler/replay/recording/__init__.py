"""A live cluster's changes as a file: how `berth record` writes one, and how it becomes a timeline."""
