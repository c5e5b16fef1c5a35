"""Developer tooling: a control plane on loopback, and what runs on it."""
