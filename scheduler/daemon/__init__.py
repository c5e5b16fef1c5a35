"""The running scheduler: wiring, leadership, shutdown, metrics and health. Private."""
