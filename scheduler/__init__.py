"""berth: a Kubernetes secondary scheduler that is extended in Python."""
