"""One gang's decision: one trial on the undo log, with every plugin."""
