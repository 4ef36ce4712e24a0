"""Model updates: submission, and execution in the trainer process."""
