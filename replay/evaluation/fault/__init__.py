"""Evaluation of the built-in model on test rigs that it was not trained on."""
