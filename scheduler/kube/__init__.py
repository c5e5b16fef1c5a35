"""Talking to the API server: credentials, HTTP, discovery, list-and-watch and the Lease."""
