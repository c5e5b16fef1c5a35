"""Results for people: the figures that the terminal shows too, and the pages that `--report` writes."""
