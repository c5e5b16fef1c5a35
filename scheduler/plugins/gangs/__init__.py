"""Gangs: PodGroups, their members, their status, and their members as victims."""
