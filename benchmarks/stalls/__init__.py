"""Workloads that could stall a scheduler: stuck pods, awkward objects, large gangs, and a mix of them."""
