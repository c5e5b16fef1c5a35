"""Workloads whose template has changed: which pods are outdated, and how their controllers replace them."""
