"""The commands and their output. Private: only the commands themselves are public."""
