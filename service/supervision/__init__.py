"""Child processes, periodic background tasks and health checks."""
