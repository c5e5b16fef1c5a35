"""`berth controller`: what is done with kopf, which needs a process to itself."""
