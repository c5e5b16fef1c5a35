"""Loading, calling and timing out plugins. Private."""
