"""Typed, trimmed API objects. Private: plugins import these from `scheduler.framework`."""
