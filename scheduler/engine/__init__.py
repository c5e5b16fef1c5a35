"""One pod's decision: synchronous, with no I/O. Private."""
