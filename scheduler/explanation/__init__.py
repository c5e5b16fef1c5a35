"""Why one pod is where it is, or is nowhere, and what would change that. Private."""
