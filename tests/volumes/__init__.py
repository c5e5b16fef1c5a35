"""Tests of the volume plugins. `python -m tests.volumes` compares more decisions with kube-scheduler."""
