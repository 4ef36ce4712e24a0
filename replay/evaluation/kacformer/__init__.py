"""The protocols of the KACFormer paper: generalization to bearings outside the training set."""
