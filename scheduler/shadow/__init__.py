"""`berth run --shadow`: what berth would have done with another scheduler's pods. It writes nothing.

    watches ─→ history ─→ attempts, in the order of deciding ─→ the core's verdict ─→ findings

`comparison.py` tells one pod's story from top to bottom.
"""
