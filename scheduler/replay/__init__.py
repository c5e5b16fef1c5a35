"""`berth replay` and `berth record`: recorded work, played through the scheduling core on a virtual clock.

A trace is read into a `Timeline`. `replay.py` plays that and gives a `History`, which the summary and the
report describe.
"""
