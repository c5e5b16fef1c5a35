"""Gangs that need no PodGroup, since an operator's workload says all that there is to know.

`table.py` lists the kinds, each of which has a module. `groups.py` makes a PodGroup, in memory only, for the
pods of each workload, and `sizing.py` works out its minimum.
"""
