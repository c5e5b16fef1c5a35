"""Questions about a cluster: draining nodes, placing every pod anew, and adding nodes."""
