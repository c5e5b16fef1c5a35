"""The jobs that wait for room: who has some reserved, who may be backfilled, and when each will start."""
