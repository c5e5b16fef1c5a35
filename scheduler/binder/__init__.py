"""Every write to the API server: by priority, fenced, with retries and rollback. Private."""
