"""Model updates: data splits, training and the regression check."""
