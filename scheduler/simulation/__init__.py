"""A cluster in files: reading it, writing it, and scheduling it with no API server. Private."""
