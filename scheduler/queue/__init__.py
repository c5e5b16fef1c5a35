"""The scheduling queue: active, backoff, unschedulable and gated pods. Private."""
