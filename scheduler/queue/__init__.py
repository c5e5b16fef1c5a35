"""The scheduling queue of units: their order, their backoff, and what wakes them. Private."""
