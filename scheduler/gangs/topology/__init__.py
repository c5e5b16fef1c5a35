"""Keeping a gang's members close together: what is asked for, what the network offers, and a layout."""
