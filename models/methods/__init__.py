"""Learning methods, each behind the `Learner` protocol."""
